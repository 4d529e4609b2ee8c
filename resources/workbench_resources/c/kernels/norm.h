/* LayerNormalization and Softmax over contiguous rows, in one pass over memory. A block of rows stays in the
   first-level cache from its statistics to its outputs. Each stage runs over the whole block, so that the CPU overlaps
   the rows' reductions. They are compiled for each shape: `s` is a constant. */
#ifndef WB_NORM_H
#define WB_NORM_H

#define WB_NORM_ROWS 32

typedef struct {
  int is_softmax, rows, length;
  float epsilon;
  int parts;
} wb_norm_shape;

/* What a row is reduced to. The squares and the exponentials are of x - centre, and the exponentials are also stored.
   The maximum may pass over a NaN, which reaches the whole row through the sum of the exponentials. */
enum { WB_ROW_SUM, WB_ROW_SQUARES, WB_ROW_MAX, WB_ROW_EXP };

/* Takes `count` more elements into an accumulator. */
WB_INLINE wb_vector wb_accumulate(wb_vector total, float *y, const float *x, int column, int count, float centre,
                                  const int stage) {
  wb_vector term = wb_load_n(x + column, count);
  if (stage == WB_ROW_SUM) return wb_add(total, term);
  if (stage != WB_ROW_MAX) term = wb_sub(term, wb_splat(centre));
  if (stage == WB_ROW_EXP) wb_store_n(y + column, term = wb_exp(term), count);
  if (count < WB_LANES) term = wb_first_lanes(term, count, stage == WB_ROW_MAX ? -INFINITY : 0.0f);
  if (stage == WB_ROW_MAX) return wb_at_least(total, term);
  return stage == WB_ROW_SQUARES ? wb_fma(term, term, total) : wb_add(total, term);
}

/* A long row has several accumulators, so that one addition need not wait for the one before. */
WB_INLINE float wb_reduce_row(float *y, const float *x, float centre, const int length, const int stage) {
  const int accumulators = length >= 16 * WB_LANES && stage != WB_ROW_EXP ? 4 : 1, stride = accumulators * WB_LANES;
  const int strides = length / stride * stride, whole = length / WB_LANES * WB_LANES;
  wb_vector totals[4];
  WB_UNROLL for (int a = 0; a < accumulators; ++a) totals[a] = wb_splat(stage == WB_ROW_MAX ? -INFINITY : 0.0f);
  for (int column = 0; column < strides; column += stride) {
    WB_UNROLL for (int a = 0; a < accumulators; ++a)
      totals[a] = wb_accumulate(totals[a], y, x, column + a * WB_LANES, WB_LANES, centre, stage);
  }
  WB_UNROLL for (int a = 1; a < accumulators; ++a)
    totals[0] = stage == WB_ROW_MAX ? wb_at_least(totals[0], totals[a]) : wb_add(totals[0], totals[a]);
  for (int column = strides; column < whole; column += WB_LANES)
    totals[0] = wb_accumulate(totals[0], y, x, column, WB_LANES, centre, stage);
  if (whole < length) totals[0] = wb_accumulate(totals[0], y, x, whole, length - whole, centre, stage);
  return stage == WB_ROW_MAX ? wb_reduce_largest(totals[0]) : wb_reduce_add(totals[0]);
}

WB_INLINE void wb_scale_row(float *y, const float *x, float factor, const int length) {
  const int whole = length / WB_LANES * WB_LANES, rest = length - whole;
  for (int column = 0; column < whole; column += WB_LANES)
    wb_store(y + column, wb_mul(wb_load(x + column), wb_splat(factor)));
  if (rest) wb_store_n(y + whole, wb_mul(wb_load_n(x + whole, rest), wb_splat(factor)), rest);
}

WB_INLINE void wb_normalize(float *y, const float *x, const float *scale, const float *bias, int column, int count,
                            float mean, float gain) {
  const wb_vector normal = wb_mul(wb_sub(wb_load_n(x + column, count), wb_splat(mean)), wb_splat(gain));
  wb_store_n(y + column, wb_fma(normal, wb_load_n(scale + column, count), wb_load_n(bias + column, count)), count);
}

/* The variance is that of the centred values, since the mean of the squares would lose a small variance on a large
   mean. */
WB_INLINE void wb_layer_norm(float *y, const float *x, const float *scale, const float *bias, float epsilon, int rows,
                             const int length) {
  const int whole = length / WB_LANES * WB_LANES;
  float means[WB_NORM_ROWS], gains[WB_NORM_ROWS];
  for (int r = 0; r < rows; ++r)
    means[r] = wb_reduce_row(NULL, x + r * length, 0.0f, length, WB_ROW_SUM) / (float)length;
  for (int r = 0; r < rows; ++r) {
    const float squares = wb_reduce_row(NULL, x + r * length, means[r], length, WB_ROW_SQUARES);
    gains[r] = 1.0f / sqrtf(squares / (float)length + epsilon);
  }
  for (int r = 0; r < rows; ++r, x += length, y += length) {
    const float mean = means[r], gain = gains[r];
    for (int column = 0; column < whole; column += WB_LANES)
      wb_normalize(y, x, scale, bias, column, WB_LANES, mean, gain);
    if (whole < length) wb_normalize(y, x, scale, bias, whole, length - whole, mean, gain);
  }
}

WB_INLINE void wb_softmax(float *y, const float *x, int rows, const int length) {
  float maxima[WB_NORM_ROWS], sums[WB_NORM_ROWS];
  for (int r = 0; r < rows; ++r) maxima[r] = wb_reduce_row(NULL, x + r * length, 0.0f, length, WB_ROW_MAX);
  for (int r = 0; r < rows; ++r) sums[r] = wb_reduce_row(y + r * length, x + r * length, maxima[r], length, WB_ROW_EXP);
  for (int r = 0; r < rows; ++r) wb_scale_row(y + r * length, y + r * length, 1.0f / sums[r], length);
}

/* `y` may be `x`. */
WB_INLINE void wb_norm(const wb_norm_shape *s, float *y, const float *x, const float *scale, const float *bias,
                       int part) {
  const int block = s->length > 1024 ? 1 : WB_MIN(WB_NORM_ROWS, 2048 / s->length);
  const int end = s->parts > 1 ? WB_PART_START(s->rows, part + 1, s->parts) : s->rows;
  for (int first = s->parts > 1 ? WB_PART_START(s->rows, part, s->parts) : 0; first < end; first += block) {
    const int rows = WB_MIN(block, end - first), at = first * s->length;
    if (s->is_softmax) wb_softmax(y + at, x + at, rows, s->length);
    else wb_layer_norm(y + at, x + at, scale, bias, s->epsilon, rows, s->length);
  }
}

#endif
