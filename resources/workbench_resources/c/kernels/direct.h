/* Direct convolution, of which a dense layer is the case of one tap. A band of rows of the input, padded if it has
   to be, stays in the cache while each panel of filters passes over it. There is no im2col copy. */
#ifndef WB_DIRECT_H
#define WB_DIRECT_H

#include "staging.h"
#include "gemm.h"

WB_INLINE int wb_input_extent(int positions, int stride, int kernel, int dilation) {
  return (positions - 1) * stride + (kernel - 1) * dilation + 1;
}

/* Stages the input of `rows` rows of the output, `width` pixels wide with its padding. */
WB_INLINE void wb_stage_band(const wb_conv *conv, const void *x, char *to, int image, int first_row, int rows,
                             int width, const int type) {
  const wb_geometry *g = &conv->geometry;
  const size_t channels = (size_t)g->channels, size = (size_t)type, row = (size_t)width * channels;
  const int top = first_row * g->stride_y - g->top;
  const int height = wb_input_extent(rows, g->stride_y, g->kernel_height, g->dilation_y);
  const size_t before = (size_t)WB_MIN(g->left, width) * channels;
  const size_t inside = WB_MIN((size_t)g->width * channels, row - before);
  const int zero = conv->input.zero_point;
  if (width == g->width && !before && g->stride_y == 1 && top >= 0 && top + height <= g->height) {
    wb_stage(to, x, (size_t)(image * g->height + top) * row, (size_t)height * row, zero, type);
    return;
  }
  for (int n = 0; n < height; ++n, to += row * size) {
    if (g->kernel_height == 1 && n % g->stride_y) continue;
    if (top + n < 0 || top + n >= g->height) {
      wb_stage_zeros(to, row, zero, type);
      continue;
    }
    wb_stage_zeros(to, before, zero, type);
    wb_stage(to + before * size, x, (size_t)(image * g->height + top + n) * (size_t)g->width * channels, inside, zero,
             type);
    wb_stage_zeros(to + (before + inside) * size, row - before - inside, zero, type);
  }
}

WB_INLINE void wb_direct(const wb_conv *conv, const wb_operands *at, int part, const int type) {
  const wb_geometry *g = &conv->geometry;
  const int size = type, widens = type == WB_INT16;
  const int panel = conv->vectors * WB_LANES, group_channels = g->channels / g->groups;
  const int group_filters = g->filters / g->groups, group_panels = WB_CEIL_DIV(group_filters, panel);
  const int bands = WB_CEIL_DIV(g->out_height, conv->band), panels = g->groups * group_panels;
  const int extent = wb_input_extent(g->out_width, g->stride_x, g->kernel_width, g->dilation_x);
  const int width = conv->staged_bytes ? extent : g->width;
  const ptrdiff_t pixel_bytes = (ptrdiff_t)g->channels * size, row_bytes = width * pixel_bytes;
  /* The taps of a row follow each other in memory, unless groups or dilation part them. */
  const int joins_taps = g->groups == 1 && g->dilation_x == 1;
  const int jobs = g->batch * bands * panels, end = WB_PART_START(jobs, part + 1, conv->parts);
  char *const staged = wb_scratch(conv, at, part), *const widened = staged + conv->staged_bytes;
  float *const sums = (float *)(void *)(widened + conv->widened_bytes);
  int staged_band = -1;
  size_t panel_bytes;
  wb_gemm gemm;

  gemm.width = g->out_width;
  gemm.pixel_stride = g->stride_x * pixel_bytes;
  gemm.row_gap = g->stride_y * row_bytes - g->out_width * gemm.pixel_stride;
  gemm.taps_y = g->kernel_height;
  gemm.taps_x = joins_taps ? 1 : g->kernel_width;
  gemm.depth = WB_CEIL_DIV((joins_taps ? g->kernel_width : 1) * group_channels * size, 4);
  gemm.tap_y_stride = g->dilation_y * row_bytes;
  gemm.tap_x_stride = g->dilation_x * pixel_bytes;
  gemm.low = conv->low;
  gemm.high = conv->high;
  panel_bytes = (size_t)(gemm.taps_y * gemm.taps_x) * (size_t)gemm.depth * (size_t)panel * (widens ? 2 : 4);

  for (int job = WB_PART_START(jobs, part, conv->parts); job < end; ++job) {
    const int band = job / panels, image = band / bands, first_row = band % bands * conv->band;
    const int rows = WB_MIN(conv->band, g->out_height - first_row), number = job % panels;
    const int group = number / group_panels, first = number % group_panels * panel;
    const int filter = group * group_filters + first, filters = WB_MIN(panel, group_filters - first);
    const size_t pixel = (size_t)(image * g->out_height + first_row) * (size_t)g->out_width;
    const size_t index = pixel * (size_t)g->filters + (size_t)filter;
    const char *const all_weights = (const char *)at->weights + (size_t)image * conv->image_weight_bytes;
    const char *const weights = all_weights + (size_t)number * panel_bytes;
    const int is_fused = type == WB_FP32 && filters == panel && !conv->activate &&
                         conv->output.type == WB_FLOAT && conv->residual.type != WB_QUANTIZED;

    if (conv->staged_bytes && band != staged_band)
      wb_stage_band(conv, at->x, staged, image, first_row, rows, width, type);
    staged_band = band;
    gemm.x = conv->staged_bytes ? staged
                                  : (const char *)at->x + (image * g->height + first_row * g->stride_y) * row_bytes;
    gemm.x += group * group_channels * size;
    gemm.pixels = rows * g->out_width;
    gemm.weights = widens ? widened : weights;
    if (widens)
      for (size_t n = 0; n < panel_bytes; n += 2 * WB_LANES)
        wb_store(widened + 2 * n, wb_load_signed16((const int8_t *)weights + n));
    wb_plan_prefetch(&gemm, number + 1 < panels ? weights + panel_bytes : all_weights, panel_bytes, conv->vectors);
    gemm.start = at->start ? (const float *)at->start + filter : NULL;
    gemm.has_low = is_fused && conv->low > -INFINITY;
    gemm.has_high = is_fused && conv->high < INFINITY;
    gemm.residual = is_fused && at->residual ? (const float *)at->residual + index : NULL;
    gemm.y = is_fused ? (float *)at->y + index : sums;
    gemm.y_stride = is_fused ? g->filters : panel;
    conv->gemm_panel(&gemm);
    if (!is_fused) {
      const wb_block block = {sums, panel, 0, pixel, 1, gemm.pixels, filter, filters};
      conv->epilogue(conv, at, &block);
    }
  }
}

#endif
