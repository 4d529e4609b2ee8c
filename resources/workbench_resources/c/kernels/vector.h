/* What is built on an instruction set's vectors: partial loads and stores, reductions, and functions. */
#ifndef WB_VECTOR_H
#define WB_VECTOR_H

#define WB_VECTOR_BYTES (4 * WB_LANES)

#ifndef WB_HAS_MASKS
WB_INLINE wb_vector wb_load_first(const float *p, int count) {
  float lanes[WB_LANES] = {0};
  for (int n = 0; n < WB_LANES - 1; ++n)
    if (n < count) lanes[n] = p[n];
  return wb_load(lanes);
}
WB_INLINE void wb_store_first(float *p, wb_vector a, int count) {
  float lanes[WB_LANES];
  wb_store(lanes, a);
  for (int n = 0; n < WB_LANES - 1; ++n)
    if (n < count) p[n] = lanes[n];
}
#endif

/* These touch `count` elements and no more. */
WB_INLINE wb_vector wb_load_n(const float *p, int count) {
  return count < WB_LANES ? wb_load_first(p, count) : wb_load(p);
}
WB_INLINE void wb_store_n(float *p, wb_vector a, int count) {
  if (count < WB_LANES) wb_store_first(p, a, count);
  else wb_store(p, a);
}
WB_INLINE wb_vector wb_load_strided(const float *p, ptrdiff_t stride, int count) {
  float lanes[WB_LANES] = {0};
  for (int n = 0; n < count; ++n) lanes[n] = p[n * stride];
  return wb_load(lanes);
}
WB_INLINE wb_vector wb_load_bytes_n(const uint8_t *p, int count) {
  uint8_t lanes[WB_LANES] = {0};
  if (count >= WB_LANES) return wb_load_bytes(p);
  for (int n = 0; n < count; ++n) lanes[n] = p[n];
  return wb_load_bytes(lanes);
}
WB_INLINE void wb_store_bytes_n(uint8_t *p, wb_vector a, int count) {
  uint8_t lanes[WB_LANES];
  wb_store_bytes(count < WB_LANES ? lanes : p, a);
  if (count < WB_LANES)
    for (int n = 0; n < count; ++n) p[n] = lanes[n];
}
/* The four bytes at `p` in every lane. */
WB_INLINE wb_vector wb_broadcast(const void *p, const int is_integer) {
  int32_t word;
  if (!is_integer) return wb_splat(*(const float *)p);
  memcpy(&word, p, sizeof word);
  return wb_splat32(word);
}
WB_INLINE wb_vector wb_zero(void) { return wb_splat(0.0f); }
/* The first `count` lanes of `a`, and `rest` in the others. */
WB_INLINE wb_vector wb_first_lanes(wb_vector a, int count, float rest) {
  static const float indices[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return wb_if_less(wb_load(indices), wb_splat((float)count), a, wb_splat(rest));
}

/* A NaN on either side passes. */
WB_INLINE wb_vector wb_max(wb_vector a, wb_vector b) { return wb_unless_nan(wb_at_least(a, b), b); }
WB_INLINE wb_vector wb_min(wb_vector a, wb_vector b) { return wb_unless_nan(wb_at_most(a, b), b); }
WB_INLINE wb_vector wb_clamp(wb_vector a, float low, float high) {
  return wb_at_most(wb_at_least(a, wb_splat(low)), wb_splat(high));
}

#define WB_REDUCE(name, combined)                                   \
  WB_INLINE float name(wb_vector all) {                            \
    float lanes[WB_LANES];                                         \
    wb_store(lanes, all);                                          \
    WB_UNROLL for (int n = WB_LANES - 1; n > 0; --n) {             \
      const float a = lanes[(n - 1) / 2], b = lanes[n];            \
      lanes[(n - 1) / 2] = combined;                               \
    }                                                              \
    return lanes[0];                                               \
  }
WB_REDUCE(wb_reduce_add, a + b)
WB_REDUCE(wb_reduce_mul, a * b)
WB_REDUCE(wb_reduce_max, a > b || a != a ? a : b)
WB_REDUCE(wb_reduce_largest, a > b ? a : b) /* It may pass over a NaN. */
WB_REDUCE(wb_reduce_min, a < b || a != a ? a : b)

/* Splits x, from -86 to 88.8, as n log(2) + r. Gives exp(r) - 1, and 2^(n - 1), which is finite where 2^n is not. */
WB_INLINE wb_vector wb_exp_parts(wb_vector x, wb_vector *half_scale) {
  /* Adding 1.5 * 2^23 rounds to an integer and leaves it in the lowest bits, here with the exponent's bias. */
  const wb_vector magic = wb_splat(12582912.0f + 126.0f);
  const wb_vector biased = wb_fma(x, wb_splat(1.44269504f), magic), n = wb_sub(biased, magic);
  const wb_vector r = wb_fma(n, wb_splat(-1.42860677e-6f), wb_fma(n, wb_splat(-0.693145752f), x));
  const wb_vector square = wb_mul(r, r);
  const wb_vector high = wb_fma(r, wb_splat(1.0f / 5040), wb_splat(1.0f / 720));
  const wb_vector middle = wb_fma(r, wb_splat(1.0f / 120), wb_splat(1.0f / 24));
  const wb_vector low = wb_fma(r, wb_splat(1.0f / 6), wb_splat(0.5f));
  *half_scale = wb_times32(biased, 1u << 23);
  return wb_fma(wb_fma(wb_fma(high, square, middle), square, low), square, r);
}

/* Results below 1e-37 are zero, which keeps subnormal numbers out of what follows. */
WB_INLINE wb_vector wb_exp(wb_vector x) {
  wb_vector scale;
  const wb_vector rest = wb_exp_parts(wb_clamp(x, -86.0f, 88.8f), &scale), half = wb_fma(rest, scale, scale);
  return wb_if_less(x, wb_splat(-86.0f), wb_zero(), wb_add(half, half));
}

WB_INLINE wb_vector wb_half_expm1(wb_vector x) {
  wb_vector scale;
  const wb_vector rest = wb_exp_parts(x, &scale);
  return wb_fma(rest, scale, wb_sub(scale, wb_splat(0.5f)));
}

WB_INLINE wb_vector wb_expm1(wb_vector x) {
  const wb_vector half = wb_half_expm1(wb_clamp(x, -30.0f, 88.8f));
  return wb_add(half, half);
}

WB_INLINE wb_vector wb_tanh(wb_vector x) {
  const wb_vector half = wb_half_expm1(wb_clamp(wb_add(x, x), -20.0f, 20.0f));
  return wb_div(half, wb_add(half, wb_splat(1.0f)));
}

WB_INLINE wb_vector wb_sigmoid(wb_vector x) {
  wb_vector scale;
  const wb_vector rest = wb_exp_parts(wb_clamp(wb_neg(x), -30.0f, 86.0f), &scale), half = wb_splat(0.5f);
  return wb_if_less(x, wb_splat(-86.0f), wb_zero(), wb_div(half, wb_add(wb_fma(rest, scale, scale), half)));
}

/* The logarithm of 1 + t is 2 atanh(t / (2 + t)), whose series is short for t up to 1. */
WB_INLINE wb_vector wb_softplus(wb_vector x) {
  const wb_vector t = wb_exp(wb_neg(wb_abs(x))), s = wb_div(t, wb_add(t, wb_splat(2.0f)));
  const wb_vector square = wb_mul(s, wb_at_least(s, wb_splat(1e-6f)));
  wb_vector series = wb_splat(2.0f / 15);
  WB_UNROLL for (int n = 13; n > 0; n -= 2) series = wb_fma(series, square, wb_splat(2.0f / (float)n));
  return wb_fma(series, s, wb_at_least(x, wb_zero()));
}

/* Its Taylor series near zero, and beyond, formula 7.1.26 of Abramowitz and Stegun. */
WB_INLINE wb_vector wb_erf(wb_vector x) {
  static const float taylor[] = {-1.0f / 1320, 1.0f / 216, -1.0f / 42, 1.0f / 10, -1.0f / 3, 1.0f};
  static const float fitted[] = {1.061405429f, -1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f};
  const wb_vector size = wb_at_most(wb_abs(x), wb_splat(5.0f)), square = wb_mul(size, size), one = wb_splat(1.0f);
  const wb_vector t = wb_div(one, wb_fma(size, wb_splat(0.3275911f), one));
  wb_vector small = wb_splat(taylor[0]), large = wb_splat(fitted[0]);
  WB_UNROLL for (int n = 1; n < 6; ++n) small = wb_fma(small, square, wb_splat(taylor[n]));
  WB_UNROLL for (int n = 1; n < 5; ++n) large = wb_fma(large, t, wb_splat(fitted[n]));
  small = wb_mul(small, wb_mul(x, wb_splat(1.12837917f)));
  large = wb_fma(wb_mul(large, wb_neg(t)), wb_exp(wb_neg(square)), one);
  return wb_if_less(size, wb_splat(0.5f), small, wb_if_less(x, wb_zero(), wb_neg(large), large));
}

#endif
