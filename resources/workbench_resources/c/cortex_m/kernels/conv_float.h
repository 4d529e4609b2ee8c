/* Convolutions and dense layers in float32, one pixel at a time. */
#ifndef WB_CONV_FLOAT_H
#define WB_CONV_FLOAT_H

static inline char *wb_copy_floats(char *to, const char *from, int count, int flip) {
  float *place = (float *)(void *)to;
  const float *source = (const float *)(const void *)from;
  (void)flip;
  do {
    *place++ = *source++;
    WB_OPAQUE(place); /* A call of memcpy would take longer than such a short run does. */
  } while (--count);
  return (char *)place;
}

static inline char *wb_fill_floats(char *to, int value, int count) {
  float *place = (float *)(void *)to;
  do {
    *place++ = (float)value;
    WB_OPAQUE(place);
  } while (--count);
  return (char *)place;
}

WB_INLINE void wb_clamp_floats(const wb_float_layer *layer, float *y, int count) {
  const float low = layer->low, high = layer->high;
  if (low > -INFINITY)
    for (int n = 0; n < count; ++n) y[n] = y[n] < low ? low : y[n];
  if (high < INFINITY)
    for (int n = 0; n < count; ++n) y[n] = y[n] > high ? high : y[n];
}

/* The weights are whole panels, and then each other filter after its bias. Gives the weights that follow. */
WB_FUNCTION const float *wb_multiply_floats(const float *x, const float *weights, float *y, int depth, int filters) {
  for (; filters >= WB_PANEL_FILTERS; filters -= WB_PANEL_FILTERS, y += WB_PANEL_FILTERS)
    weights = wb_multiply_panel(x, weights, y, depth);
  for (; filters; --filters, weights += 1 + depth) *y++ = wb_dot_floats(x, weights + 1, *weights, depth);
  return weights;
}

/* Rows of `channels` inputs, which need no patches. */
WB_FUNCTION void wb_dense_float(const wb_float_layer *layer, const float *x, const float *weights, float *y,
                                void *scratch) {
  const wb_shape *s = &layer->shape;
  (void)scratch;
  for (int left = s->batch * s->out_height * s->out_width; left; --left, x += s->channels, y += s->filters) {
    wb_multiply_floats(x, weights, y, s->channels, s->filters);
    wb_clamp_floats(layer, y, s->filters);
  }
}

/* The scratch memory holds one patch. */
WB_FUNCTION void wb_conv_float(const wb_float_layer *layer, const float *x, const float *weights, float *y,
                               void *scratch) {
  const wb_shape *s = &layer->shape;
  const int filters = s->filters / s->groups, depth = s->kernel_height * s->kernel_width * (s->channels / s->groups);
  wb_position at = wb_first_position(s, x);
  for (int left = s->batch * s->out_height * s->out_width; left; --left, y += s->filters) {
    const float *own = weights;
    for (int group = 0; group < s->groups; ++group) {
      wb_gather(s, &at, group, (char *)scratch, 0, 0, 4, wb_copy_floats, wb_fill_floats);
      own = wb_multiply_floats((const float *)scratch, own, y + group * filters, depth, filters);
    }
    wb_clamp_floats(layer, y, s->filters);
    wb_advance(s, &at, 4);
  }
}

WB_INLINE const float *wb_depthwise_floats(uintptr_t x, const uintptr_t *taps, int count, const float *weights, float *y,
                                           const int channels) {
  wb_vector sums[4];
  WB_UNROLL for (int n = 0; n < channels; ++n) sums[n] = wb_load(weights++);
  do {
    const float *const inputs = (const float *)(x + *taps++);
    WB_UNROLL for (int n = 0; n < channels; ++n) sums[n] = wb_fma(wb_load(inputs + n), wb_load(weights++), sums[n]);
  } while (--count);
  WB_UNROLL for (int n = 0; n < channels; ++n) wb_store(y + n, sums[n]);
  return weights;
}

/* The weights are panels of four channels and then single ones. The scratch memory holds the taps, and then one pixel
   of padding. */
WB_FUNCTION void wb_depthwise_float(const wb_float_layer *layer, const float *x, const float *weights, float *y,
                                    void *scratch) {
  const wb_shape *s = &layer->shape;
  const int count = s->kernel_height * s->kernel_width;
  uintptr_t *const taps = (uintptr_t *)scratch;
  wb_position at = wb_first_position(s, x);
  int was_inside = 0;
  wb_fill_floats((char *)(taps + count), 0, s->channels);
  for (int left = s->batch * s->out_height * s->out_width; left; --left, y += s->channels) {
    const uintptr_t corner = wb_update_taps(s, &at, taps + count, taps, &was_inside, 4);
    const float *own = weights;
    int n = 0;
    for (; n + 4 <= s->channels; n += 4) own = wb_depthwise_floats(corner + 4 * (uintptr_t)n, taps, count, own, y + n, 4);
    for (; n < s->channels; ++n) own = wb_depthwise_floats(corner + 4 * (uintptr_t)n, taps, count, own, y + n, 1);
    wb_clamp_floats(layer, y, s->channels);
    wb_advance(s, &at, 4);
  }
}

#endif
