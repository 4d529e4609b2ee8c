/* An LSTM or a GRU over all its time steps, with the gates in ONNX's order. `x` already holds the inputs' share of the
   gates, as [time][sample][direction][gate][unit]. The states are [direction][sample][unit] and change in place, and
   `y` is [time][sample][direction][unit]. It is compiled for each shape: `s` is a constant. */
#ifndef WB_RECURRENT_H
#define WB_RECURRENT_H

typedef struct {
  int is_lstm, length, batch, size, directions, backwards[2];
  /* A dense layer's function, which multiplies the hidden states of one direction. */
  void (*product)(const void *x, const void *weights, const void *start, const float *scale, const float *bias,
                  const void *residual, void *y, void *scratch, int part);
  size_t weight_floats, bias_floats; /* Of each direction. */
  int parts;
  /* Each part's scratch memory holds the states' share of the gates, and then the product's own. */
  size_t scratch_floats;
} wb_recurrent_shape;

/* One time step of `count` units from `unit` on. Each pointer is at the first unit of one sample. */
WB_INLINE void wb_cell(const wb_recurrent_shape *s, float *y, float *hidden, float *memory, const float *x,
                       const float *of_state, int unit, int count) {
#define WB_SHARE(of, gate) wb_load_n(of + (gate) * s->size + unit, count)
#define WB_GATE(gate) wb_add(WB_SHARE(x, gate), WB_SHARE(of_state, gate))
  wb_vector next;
  if (s->is_lstm) {
    const wb_vector kept = wb_mul(wb_sigmoid(WB_GATE(2)), wb_load_n(memory + unit, count));
    const wb_vector cell = wb_fma(wb_sigmoid(WB_GATE(0)), wb_tanh(WB_GATE(3)), kept);
    wb_store_n(memory + unit, cell, count);
    next = wb_mul(wb_sigmoid(WB_GATE(1)), wb_tanh(cell));
  } else {
    const wb_vector update = wb_sigmoid(WB_GATE(0)), reset = wb_sigmoid(WB_GATE(1));
    const wb_vector fresh = wb_tanh(wb_fma(reset, WB_SHARE(of_state, 2), WB_SHARE(x, 2)));
    next = wb_fma(wb_sub(wb_splat(1.0f), update), fresh, wb_mul(update, wb_load_n(hidden + unit, count)));
  }
  wb_store_n(hidden + unit, next, count);
  wb_store_n(y + unit, next, count);
#undef WB_GATE
#undef WB_SHARE
}

/* A missing first state is zero. */
WB_INLINE void wb_first_state(float *state, const float *first, size_t from, size_t count) {
  if (first) memcpy(state + from, first + from, count * sizeof(float));
  else memset(state + from, 0, count * sizeof(float));
}

WB_INLINE void wb_recurrent(const wb_recurrent_shape *s, float *y, float *hidden, float *memory, float *scratch,
                            const float *x, const float *weights, const float *bias, const float *first_hidden,
                            const float *first_memory, int part) {
  const int size = s->size, gates = (s->is_lstm ? 4 : 3) * size, whole = size / WB_LANES * WB_LANES;
  const int end = WB_PART_START(s->directions, part + 1, s->parts);
  float *const of_state = scratch + (size_t)part * s->scratch_floats;
  for (int direction = WB_PART_START(s->directions, part, s->parts); direction < end; ++direction) {
    const int states = direction * s->batch * size;
    wb_first_state(hidden, first_hidden, (size_t)states, (size_t)(s->batch * size));
    if (s->is_lstm) wb_first_state(memory, first_memory, (size_t)states, (size_t)(s->batch * size));
    for (int done = 0; done < s->length; ++done) {
      const int time = s->backwards[direction] ? s->length - 1 - done : done;
      s->product(hidden + states, weights + (size_t)direction * s->weight_floats,
                 bias + (size_t)direction * s->bias_floats, NULL, NULL, NULL, of_state,
                 of_state + WB_CEIL_DIV(s->batch * gates, 16) * 16, 0);
      for (int sample = 0; sample < s->batch; ++sample) {
        const int row = (time * s->batch + sample) * s->directions + direction, state = states + sample * size;
        const float *const inputs = x + row * gates, *const own = of_state + sample * gates;
        float *const cell = s->is_lstm ? memory + state : NULL;
        for (int unit = 0; unit < whole; unit += WB_LANES)
          wb_cell(s, y + row * size, hidden + state, cell, inputs, own, unit, WB_LANES);
        if (whole < size) wb_cell(s, y + row * size, hidden + state, cell, inputs, own, whole, size - whole);
      }
    }
  }
}

#endif
