/* Fused attention: softmax(scale * Q K' + mask) V, with the scores never written to the arena. The keys and values of
   a head are packed once, as the weights of a matrix product are. Then each band of queries is multiplied by the keys,
   exponentiated and multiplied by the values while its scores are in the cache. The division by their sum comes last,
   where there are fewer numbers. It is compiled for each shape: `s` is a constant. */
#ifndef WB_ATTENTION_H
#define WB_ATTENTION_H

#include "gemm.h"
#include "norm.h"

#define WB_ATTENTION_BAND 24

/* In elements. The columns of the queries, the mask and the output are contiguous. */
typedef struct {
  ptrdiff_t batch, head, row, column;
} wb_strides;

typedef struct {
  int batch, heads, queries, keys, depth, value_depth;
  wb_strides y, q, k, v, mask;
  float scale;
  int has_mask, zeroes_masked_rows;
  /* The vectors in a panel of keys and of values, and the instances of wb_gemm_panel for them. */
  int vectors[2];
  void (*gemm_panels[2])(const wb_gemm *);
  int parts;
  /* Each part's scratch memory holds the packed keys, the packed values, and a band's scores and sums. */
  size_t scratch_floats;
} wb_attention_shape;

/* Packs `columns` vectors of `depth` elements into panels of [depth][panel], with zeros in the last. */
WB_INLINE void wb_pack_panels(float *to, const float *from, const int columns, const ptrdiff_t column_stride,
                              const int depth, const ptrdiff_t depth_stride, const int panel) {
  for (int first = 0; first < columns; first += panel, from += panel * column_stride, to += depth * panel) {
    if (first + panel <= columns && column_stride == 1) {
      for (int d = 0; d < depth; ++d) memcpy(to + d * panel, from + d * depth_stride, sizeof(float) * (size_t)panel);
    } else if (first + panel <= columns) {
      for (int d = 0; d < depth; ++d) {
        WB_UNROLL for (int n = 0; n < panel; ++n) to[d * panel + n] = from[n * column_stride + d * depth_stride];
      }
    } else {
      memset(to, 0, sizeof(float) * (size_t)(depth * panel));
      for (int d = 0; d < depth; ++d)
        for (int n = 0; n < columns % panel; ++n) to[d * panel + n] = from[n * column_stride + d * depth_stride];
    }
  }
}

/* `rows` rows of `x` times all `panels` of `weights`. */
WB_INLINE void wb_times_panels(void (*gemm_panel)(const wb_gemm *), float *y, const float *x, ptrdiff_t x_stride,
                               int rows, int depth, const float *weights, int panels, int panel) {
  wb_gemm gemm;
  memset(&gemm, 0, sizeof gemm);
  gemm.x = (const char *)x;
  gemm.pixels = gemm.width = rows;
  gemm.pixel_stride = x_stride * 4;
  gemm.taps_y = gemm.taps_x = 1;
  gemm.depth = depth;
  gemm.y_stride = panels * panel;
  gemm.prefetch = (uintptr_t)weights;
  for (int n = 0; n < panels; ++n) {
    gemm.weights = (const char *)(weights + (ptrdiff_t)n * depth * panel);
    gemm.y = y + n * panel;
    gemm_panel(&gemm);
  }
}

/* Scales and masks `count` scores of a row in place. The vector's other lanes get no weight. */
WB_INLINE wb_vector wb_score(const wb_attention_shape *s, float *row, const float *mask, int key, int count) {
  const wb_vector added = s->has_mask ? wb_load_n(mask + key, count) : wb_zero();
  wb_vector score = wb_fma(wb_load(row + key), wb_splat(s->scale), added);
  if (count < WB_LANES) score = wb_first_lanes(score, count, -INFINITY);
  wb_store(row + key, score);
  return score;
}

WB_INLINE void wb_attention(const wb_attention_shape *s, float *y, const float *q, const float *k, const float *v,
                            const float *mask, float *scratch, int part) {
  const int key_panel = s->vectors[0] * WB_LANES, key_panels = WB_CEIL_DIV(s->keys, key_panel);
  const int value_panel = s->vectors[1] * WB_LANES, value_panels = WB_CEIL_DIV(s->value_depth, value_panel);
  const int score_stride = key_panels * key_panel, sum_stride = value_panels * value_panel;
  const int whole = s->keys / WB_LANES * WB_LANES, padded = WB_CEIL_DIV(s->keys, WB_LANES) * WB_LANES;
  const int bands = WB_CEIL_DIV(s->queries, WB_ATTENTION_BAND), jobs = s->batch * s->heads * bands;
  const int start = WB_PART_START(jobs, part, s->parts), end = WB_PART_START(jobs, part + 1, s->parts);
  float *const keys = scratch + (size_t)part * s->scratch_floats, *const values = keys + s->depth * score_stride;
  float *const scores = values + s->keys * sum_stride, *const sums = scores + WB_ATTENTION_BAND * score_stride;

  for (int job = start; job < end; ++job) {
    const int sample = job / bands / s->heads, head = job / bands % s->heads, band = job % bands;
    const int first = WB_PART_START(s->queries, band, bands), rows = WB_PART_START(s->queries, band + 1, bands) - first;
    float maxima[WB_ATTENTION_BAND], totals[WB_ATTENTION_BAND];
#define WB_ROW(name, row_) (name + sample * s->name.batch + head * s->name.head + (row_) * s->name.row)
    if (job == start || band == 0) {
      wb_pack_panels(keys, WB_ROW(k, 0), s->keys, s->k.row, s->depth, s->k.column, key_panel);
      wb_pack_panels(values, WB_ROW(v, 0), s->value_depth, s->v.column, s->keys, s->v.row, value_panel);
    }
    wb_times_panels(s->gemm_panels[0], scores, WB_ROW(q, first), s->q.row, rows, s->depth, keys, key_panels, key_panel);
    for (int r = 0; r < rows; ++r) {
      float *const row = scores + r * score_stride;
      const float *const added = s->has_mask ? WB_ROW(mask, first + r) : NULL;
      wb_vector most = wb_splat(-INFINITY);
      for (int key = 0; key < whole; key += WB_LANES) most = wb_at_least(most, wb_score(s, row, added, key, WB_LANES));
      if (whole < s->keys) most = wb_at_least(most, wb_score(s, row, added, whole, s->keys - whole));
      maxima[r] = wb_reduce_largest(most);
    }
    for (int r = 0; r < rows; ++r) {
      float *const row = scores + r * score_stride;
      totals[r] = wb_reduce_row(row, row, maxima[r], padded, WB_ROW_EXP);
      if (s->zeroes_masked_rows && totals[r] != totals[r]) { /* All its weights would be NaN. */
        memset(row, 0, sizeof(float) * (size_t)padded);
        totals[r] = 1.0f;
      }
    }
    wb_times_panels(s->gemm_panels[1], sums, scores, score_stride, rows, s->keys, values, value_panels, value_panel);
    for (int r = 0; r < rows; ++r)
      wb_scale_row(WB_ROW(y, first + r), sums + r * sum_stride, 1.0f / totals[r], s->value_depth);
#undef WB_ROW
  }
}

#endif
