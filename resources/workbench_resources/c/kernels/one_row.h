/* A dense layer in float32 whose rows have a range, in a run that has only one, as when a decoder generates a token.
   Its time is that of reading the weights. They are packed for wb_direct, and reading several panels side by side
   keeps more loads from memory in flight than one stream does. The sums are added in the same order as there. */
#ifndef WB_ONE_ROW_H
#define WB_ONE_ROW_H

#include "gemm.h"

#define WB_ROW_STREAMS 4

WB_INLINE void wb_row_panels(const wb_conv *conv, const wb_operands *at, int first, const int panels, const int vectors) {
  const int panel = vectors * WB_LANES, depth = conv->geometry.channels;
  const size_t panel_floats = (size_t)depth * (size_t)panel;
  const float *const x = (const float *)at->x, *weights = (const float *)at->weights + (size_t)first * panel_floats;
  wb_vector sums[WB_ROW_STREAMS * WB_MAX_VECTORS];
  float row[WB_ROW_STREAMS * WB_MAX_VECTORS * WB_LANES];
  const int filter = first * panel;
  const wb_block block = {row, panels * panel, 0, 0, 1, 1, filter, WB_MIN(panels * panel, conv->geometry.filters - filter)};
  WB_UNROLL for (int n = 0; n < panels * vectors; ++n)
    sums[n] = at->start ? wb_load((const float *)at->start + filter + n * WB_LANES) : wb_zero();
  for (int k = 0; k < depth; ++k, weights += panel) {
    const wb_vector word = wb_splat(x[k]);
    WB_UNROLL for (int n = 0; n < panels * vectors; ++n)
      sums[n] = wb_fma(word, wb_load(weights + (size_t)(n / vectors) * panel_floats + n % vectors * WB_LANES), sums[n]);
  }
  WB_UNROLL for (int n = 0; n < panels * vectors; ++n) wb_store(row + n * WB_LANES, sums[n]);
  conv->epilogue(conv, at, &block);
}

WB_INLINE void wb_one_row(const wb_conv *conv, const wb_operands *at, int part, const int vectors) {
  const int panels = WB_CEIL_DIV(conv->geometry.filters, vectors * WB_LANES);
  const int end = WB_PART_START(panels, part + 1, conv->parts);
  int first = WB_PART_START(panels, part, conv->parts);
  for (; first + WB_ROW_STREAMS <= end; first += WB_ROW_STREAMS) wb_row_panels(conv, at, first, WB_ROW_STREAMS, vectors);
  for (; first < end; ++first) wb_row_panels(conv, at, first, 1, vectors);
}

#endif
