/* A dense layer in float32 whose rows have a range, in a run whose rows fit one tile. Each weight is then read once,
   and wb_gemm_panel, which spreads its prefetches over the tiles, would ask for too few of them in time. This asks for
   every line of the next panel. The weights are packed for wb_direct, and the sums are added in the same order. */
#ifndef WB_FEW_ROWS_H
#define WB_FEW_ROWS_H

#include "gemm.h"

#define WB_LINE_FLOATS 16

WB_INLINE void wb_few_rows_panel(const wb_conv *conv, const wb_operands *at, int number, const int rows, const int vectors) {
  const int panel = vectors * WB_LANES, depth = conv->geometry.channels, filter = number * panel;
  const size_t panel_floats = (size_t)depth * (size_t)panel;
  const float *const x = (const float *)at->x, *weights = (const float *)at->weights + (size_t)number * panel_floats;
  wb_vector sums[WB_MAX_ROWS][WB_MAX_VECTORS];
  float tile[WB_MAX_ROWS * WB_MAX_VECTORS * WB_LANES];
  const char *starts[WB_MAX_ROWS];
  const wb_block block = {tile, panel, 0, 0, 1, rows, filter, WB_MIN(panel, conv->geometry.filters - filter)};
  WB_UNROLL for (int r = 0; r < rows; ++r) {
    starts[r] = (const char *)(x + (size_t)r * (size_t)depth);
    WB_UNROLL for (int v = 0; v < vectors; ++v)
      sums[r][v] = at->start ? wb_load((const float *)at->start + filter + v * WB_LANES) : wb_zero();
  }
  for (ptrdiff_t k = 0; k < depth; ++k, weights += panel) {
    WB_UNROLL for (int n = 0; n < panel; n += WB_LINE_FLOATS)
      WB_PREFETCH((uintptr_t)weights + (panel_floats + (size_t)n) * sizeof(float));
    wb_outer_product(sums, starts, 4 * k, (const char *)weights, rows, vectors, WB_FP32);
  }
  WB_UNROLL for (int r = 0; r < rows; ++r) {
    WB_UNROLL for (int v = 0; v < vectors; ++v) wb_store(tile + r * panel + v * WB_LANES, sums[r][v]);
  }
  conv->epilogue(conv, at, &block);
}

/* For 2 to WB_TILE_ROWS(vectors) rows. */
WB_INLINE void wb_few_rows(const wb_conv *conv, const wb_operands *at, int part, const int vectors) {
  const int panels = WB_CEIL_DIV(conv->geometry.filters, vectors * WB_LANES);
  const int given = conv->geometry.out_height * conv->geometry.out_width, end = WB_PART_START(panels, part + 1, conv->parts);
  for (int number = WB_PART_START(panels, part, conv->parts); number < end; ++number) {
    WB_UNROLL for (int rows = 2; rows <= WB_MAX_ROWS; ++rows)
      if (rows == given && rows <= WB_TILE_ROWS(vectors)) wb_few_rows_panel(conv, at, number, rows, vectors);
  }
}

#endif
