/* Attention over a key-value cache. A step of a few queries reads the keys and the values where they lie, a few
   positions of every head at a time, so the cache is read from front to back. More queries pay for packing them. */
#ifndef WB_CACHED_ATTENTION_H
#define WB_CACHED_ATTENTION_H

#include "attention.h"

#define WB_MOST_UNPACKED_QUERIES 3
#define WB_CACHE_BLOCK 8

typedef struct {
  /* One sample. Its `batch` counts the heads of the keys, and its `heads` the queries' heads that share each. Every
     part's scratch memory also has room for a row of scores and a total for each head. */
  wb_attention_shape one;
  int samples;
  /* From one sample to the next. */
  ptrdiff_t y, q, k, v, mask;
} wb_cached_attention_shape;

WB_INLINE float wb_dot_rows(const float *a, const float *b, const int length) {
  const int whole = length / WB_LANES * WB_LANES, rest = length - whole;
  wb_vector sum = rest ? wb_mul(wb_load_n(a + whole, rest), wb_load_n(b + whole, rest)) : wb_zero();
  for (int d = 0; d < whole; d += WB_LANES) sum = wb_fma(wb_load(a + d), wb_load(b + d), sum);
  return wb_reduce_add(sum);
}

/* Adds `rows` rows of `v`, each times its weight, to `count` numbers of `y`. */
WB_INLINE void wb_add_rows(float *y, const float *weights, const float *v, ptrdiff_t stride, int rows, const int count) {
  wb_vector sum = wb_zero();
  for (int r = 0; r < rows; ++r) sum = wb_fma(wb_splat(weights[r]), wb_load_n(v + r * stride, count), sum);
  wb_store_n(y, wb_add(wb_load_n(y, count), sum), count);
}

WB_INLINE void wb_attend_in_place(const wb_attention_shape *s, float *y, const float *q, const float *k, const float *v,
                                  const float *mask, float *scratch, int query, int part) {
  const int heads = s->batch * s->heads, padded = WB_CEIL_DIV(s->keys, WB_LANES) * WB_LANES;
  const int start = WB_PART_START(heads, part, s->parts), end = WB_PART_START(heads, part + 1, s->parts);
  const int whole = s->keys / WB_LANES * WB_LANES, whole_depth = s->value_depth / WB_LANES * WB_LANES;
  float *const scores = scratch + (size_t)part * s->scratch_floats, *const totals = scores + heads * padded;
#define WB_ROW(name, row_) (name + head / s->heads * s->name.batch + head % s->heads * s->name.head + (row_) * s->name.row)
  for (int first = 0; first < s->keys; first += WB_CACHE_BLOCK)
    for (int head = start; head < end; ++head)
      for (int key = first; key < WB_MIN(first + WB_CACHE_BLOCK, s->keys); ++key)
        scores[head * padded + key] = wb_dot_rows(WB_ROW(q, query), WB_ROW(k, key), s->depth);
  for (int head = start; head < end; ++head) {
    float *const row = scores + head * padded;
    const float *const added = s->has_mask ? WB_ROW(mask, query) : NULL;
    wb_vector most = wb_splat(-INFINITY);
    for (int key = s->keys; key < padded; ++key) row[key] = 0.0f;
    for (int key = 0; key < whole; key += WB_LANES) most = wb_at_least(most, wb_score(s, row, added, key, WB_LANES));
    if (whole < s->keys) most = wb_at_least(most, wb_score(s, row, added, whole, s->keys - whole));
    totals[head] = wb_reduce_row(row, row, wb_reduce_largest(most), padded, WB_ROW_EXP);
    if (s->zeroes_masked_rows && totals[head] != totals[head]) { /* All its weights would be NaN. */
      memset(row, 0, sizeof(float) * (size_t)padded);
      totals[head] = 1.0f;
    }
    memset(WB_ROW(y, query), 0, sizeof(float) * (size_t)s->value_depth);
  }
  for (int first = 0; first < s->keys; first += WB_CACHE_BLOCK)
    for (int head = start; head < end; ++head) {
      const int rows = WB_MIN(WB_CACHE_BLOCK, s->keys - first), rest = s->value_depth - whole_depth;
      const float *const weights = scores + head * padded + first, *const values = WB_ROW(v, first);
      float *const sums = WB_ROW(y, query);
      for (int d = 0; d < whole_depth; d += WB_LANES) wb_add_rows(sums + d, weights, values + d, s->v.row, rows, WB_LANES);
      if (rest) wb_add_rows(sums + whole_depth, weights, values + whole_depth, s->v.row, rows, rest);
    }
  for (int head = start; head < end; ++head)
    wb_scale_row(WB_ROW(y, query), WB_ROW(y, query), 1.0f / totals[head], s->value_depth);
#undef WB_ROW
}

WB_INLINE void wb_cached_attention(const wb_cached_attention_shape *s, float *y, const float *q, const float *k,
                                   const float *v, const float *mask, float *scratch, int part) {
  for (int n = 0; n < s->samples; ++n) {
    const float *const added = s->one.has_mask ? mask + n * s->mask : NULL;
    if (s->one.queries > WB_MOST_UNPACKED_QUERIES)
      wb_attention(&s->one, y + n * s->y, q + n * s->q, k + n * s->k, v + n * s->v, added, scratch, part);
    else
      for (int query = 0; query < s->one.queries; ++query)
        wb_attend_in_place(&s->one, y + n * s->y, q + n * s->q, k + n * s->k, v + n * s->v, added, scratch, query, part);
  }
}

#endif
