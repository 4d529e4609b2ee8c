/* LayerNormalization and Softmax over contiguous rows, in one pass over memory. A block of rows stays in the
   first-level cache from its statistics to its outputs. Each stage runs over the whole block, so that the CPU overlaps
   the rows' reductions. They are compiled for each shape: `length` is a constant. */
#ifndef WB_NORM_H
#define WB_NORM_H

#define WB_NORM_ROWS 16
#define WB_NORM_BLOCK(length) ((length) > 1024 ? 1 : WB_MIN(WB_NORM_ROWS, 2048 / (length)))

/* Runs `statement` for each vector of a row, which has `count` elements from `column` on. `a` takes turns among
   `accumulators` numbers, so that one addition need not wait for the one before. */
#define WB_EACH_VECTOR(length, accumulators, statement)                       \
  {                                                                           \
    int column = 0;                                                           \
    while (column + (accumulators) * WB_LANES <= (length)) {                  \
      WB_UNROLL for (int a = 0; a < (accumulators); ++a, column += WB_LANES) { \
        const int count = WB_LANES;                                           \
        statement;                                                            \
      }                                                                       \
    }                                                                         \
    WB_UNROLL for (int a = 0; a < (accumulators); ++a, column += WB_LANES) {  \
      const int count = WB_MIN(WB_LANES, (length) % ((accumulators) * WB_LANES) - a * WB_LANES); \
      if (count > 0) { statement; }                                           \
    }                                                                         \
  }

WB_INLINE wb_vector wb_padded(wb_vector x, int count, float rest) {
  return count < WB_LANES ? wb_first_lanes(x, count, rest) : x;
}

WB_INLINE float wb_sum_of_four(const wb_vector *sums) {
  return wb_reduce_add(wb_add(wb_add(sums[0], sums[1]), wb_add(sums[2], sums[3])));
}

WB_INLINE float wb_row_mean(const float *x, const int length) {
  wb_vector sums[4] = {wb_zero(), wb_zero(), wb_zero(), wb_zero()};
  WB_EACH_VECTOR(length, 4, sums[a] = wb_add(sums[a], wb_load_n(x + column, count)))
  return wb_sum_of_four(sums) / (float)length;
}

/* From the centred values, since the mean of the squares would lose a small variance on a large mean. */
WB_INLINE float wb_row_variance(const float *x, float mean, const int length) {
  wb_vector sums[4] = {wb_zero(), wb_zero(), wb_zero(), wb_zero()};
  WB_EACH_VECTOR(length, 4, {
    const wb_vector centred = wb_padded(wb_sub(wb_load_n(x + column, count), wb_splat(mean)), count, 0.0f);
    sums[a] = wb_fma(centred, centred, sums[a]);
  })
  return wb_sum_of_four(sums) / (float)length;
}

/* It may pass over a NaN, which reaches the whole row through the sum of the exponentials. */
WB_INLINE float wb_row_max(const float *x, const int length) {
  const wb_vector least = wb_splat(-INFINITY);
  wb_vector most[4] = {least, least, least, least};
  WB_EACH_VECTOR(length, 4, most[a] = wb_at_least(most[a], wb_padded(wb_load_n(x + column, count), count, -INFINITY)))
  return wb_reduce_max(wb_at_least(wb_at_least(most[0], most[1]), wb_at_least(most[2], most[3])));
}

/* Writes exp(x - max), and gives their sum. */
WB_INLINE float wb_row_exp(float *y, const float *x, float max, const int length) {
  wb_vector sums[2] = {wb_zero(), wb_zero()};
  WB_EACH_VECTOR(length, 2, {
    const wb_vector power = wb_exp(wb_sub(wb_load_n(x + column, count), wb_splat(max)));
    wb_store_n(y + column, power, count);
    sums[a] = wb_add(sums[a], wb_padded(power, count, 0.0f));
  })
  return wb_reduce_add(wb_add(sums[0], sums[1]));
}

WB_INLINE void wb_row_scale(float *y, const float *x, float factor, const int length) {
  WB_EACH_VECTOR(length, 1, wb_store_n(y + column, wb_mul(wb_load_n(x + column, count), wb_splat(factor)), count))
}

/* Both take the rows from `first` up to `end`. */
WB_INLINE void wb_layer_norm(float *y, const float *x, const float *scale, const float *bias, float epsilon, int first,
                             int end, const int length) {
  for (; first < end; first += WB_NORM_BLOCK(length)) {
    const int rows = WB_MIN(WB_NORM_BLOCK(length), end - first);
    const float *const from = x + first * length;
    float *const to = y + first * length, means[WB_NORM_ROWS], gains[WB_NORM_ROWS];
    for (int r = 0; r < rows; ++r) means[r] = wb_row_mean(from + r * length, length);
    for (int r = 0; r < rows; ++r)
      gains[r] = 1.0f / sqrtf(wb_row_variance(from + r * length, means[r], length) + epsilon);
    for (int r = 0; r < rows; ++r) {
      const wb_vector mean = wb_splat(means[r]), gain = wb_splat(gains[r]);
      WB_EACH_VECTOR(length, 1, {
        const wb_vector normal = wb_mul(wb_sub(wb_load_n(from + r * length + column, count), mean), gain);
        const wb_vector result = wb_fma(normal, wb_load_n(scale + column, count), wb_load_n(bias + column, count));
        wb_store_n(to + r * length + column, result, count);
      })
    }
  }
}

WB_INLINE void wb_softmax(float *y, const float *x, int first, int end, const int length) {
  for (; first < end; first += WB_NORM_BLOCK(length)) {
    const int rows = WB_MIN(WB_NORM_BLOCK(length), end - first);
    const float *const from = x + first * length;
    float *const to = y + first * length, numbers[WB_NORM_ROWS];
    for (int r = 0; r < rows; ++r) numbers[r] = wb_row_max(from + r * length, length);
    for (int r = 0; r < rows; ++r)
      numbers[r] = 1.0f / wb_row_exp(to + r * length, from + r * length, numbers[r], length);
    for (int r = 0; r < rows; ++r) wb_row_scale(to + r * length, to + r * length, numbers[r], length);
  }
}

#endif
