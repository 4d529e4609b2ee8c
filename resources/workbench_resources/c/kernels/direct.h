/* Direct convolution, of which a dense layer is the case of one tap. A band of rows of the input, padded if it has
   to be, stays in the cache while each panel of filters passes over it. There is no im2col copy. */
#ifndef WB_DIRECT_H
#define WB_DIRECT_H

#include "staging.h"
#include "strip.h"

WB_INLINE int wb_reach(int positions, int stride, int kernel, int dilation) {
  return (positions - 1) * stride + (kernel - 1) * dilation + 1;
}

/* Stages the input of `rows` rows of the output, `width` pixels wide with its padding. */
WB_INLINE void wb_stage_band(const wb_layer *layer, const void *x, char *to, int image, int first_row, int rows,
                             int width, const int form) {
  const wb_geometry *g = &layer->geometry;
  const size_t channels = (size_t)g->channels, size = (size_t)form, row = (size_t)width * channels;
  const int top = first_row * g->stride_y - g->top;
  const int height = wb_reach(rows, g->stride_y, g->kernel_height, g->dilation_y);
  const size_t before = (size_t)WB_LESSER(g->left, width) * channels;
  const size_t inside = WB_LESSER((size_t)g->width * channels, row - before);
  const int zero = layer->input.zero;
  if (width == g->width && !before && g->stride_y == 1 && top >= 0 && top + height <= g->height) {
    wb_stage(to, x, (size_t)(image * g->height + top) * row, (size_t)height * row, zero, form);
    return;
  }
  for (int n = 0; n < height; ++n, to += row * size) {
    if (g->kernel_height == 1 && n % g->stride_y) continue;
    if (top + n < 0 || top + n >= g->height) {
      wb_stage_zeros(to, row, zero, form);
      continue;
    }
    wb_stage_zeros(to, before, zero, form);
    wb_stage(to + before * size, x, (size_t)(image * g->height + top + n) * (size_t)g->width * channels, inside, zero,
             form);
    wb_stage_zeros(to + (before + inside) * size, row - before - inside, zero, form);
  }
}

WB_INLINE void wb_direct(const wb_layer *layer, const wb_operands *at, int part, const int form) {
  const wb_geometry *g = &layer->geometry;
  const int size = form, widens = form == WB_OF_SHORTS;
  const int panel = layer->vectors * WB_LANES, group_channels = g->channels / g->groups;
  const int group_filters = g->filters / g->groups, group_panels = WB_CEILING(group_filters, panel);
  const int bands = WB_CEILING(g->out_height, layer->band), panels = g->groups * group_panels;
  const int reach = wb_reach(g->out_width, g->stride_x, g->kernel_width, g->dilation_x);
  const int width = layer->staged_bytes ? reach : g->width;
  const ptrdiff_t pixel_bytes = (ptrdiff_t)g->channels * size, row_bytes = width * pixel_bytes;
  /* The taps of a row follow each other in memory, unless groups or dilation part them. */
  const int joins_taps = g->groups == 1 && g->dilation_x == 1;
  const int jobs = g->batch * bands * panels, end = WB_SHARE(jobs, part + 1, layer->parts);
  char *const staged = wb_scratch(layer, at, part), *const widened = staged + layer->staged_bytes;
  float *const sums = (float *)(void *)(widened + layer->widened_bytes);
  int staged_band = -1;
  size_t panel_bytes;
  wb_strip strip;

  strip.width = g->out_width;
  strip.pixel_step = g->stride_x * pixel_bytes;
  strip.row_gap = g->stride_y * row_bytes - g->out_width * strip.pixel_step;
  strip.taps_y = g->kernel_height;
  strip.taps_x = joins_taps ? 1 : g->kernel_width;
  strip.depth = WB_CEILING((joins_taps ? g->kernel_width : 1) * group_channels * size, 4);
  strip.tap_y_step = g->dilation_y * row_bytes;
  strip.tap_x_step = g->dilation_x * pixel_bytes;
  strip.low = layer->low;
  strip.high = layer->high;
  panel_bytes = (size_t)(strip.taps_y * strip.taps_x) * (size_t)strip.depth * (size_t)panel * (widens ? 2 : 4);

  for (int job = WB_SHARE(jobs, part, layer->parts); job < end; ++job) {
    const int band = job / panels, image = band / bands, first_row = band % bands * layer->band;
    const int rows = WB_LESSER(layer->band, g->out_height - first_row), number = job % panels;
    const int group = number / group_panels, first = number % group_panels * panel;
    const int filter = group * group_filters + first, filters = WB_LESSER(panel, group_filters - first);
    const size_t pixel = (size_t)(image * g->out_height + first_row) * (size_t)g->out_width;
    const size_t place = pixel * (size_t)g->filters + (size_t)filter;
    const char *const all_weights = (const char *)at->weights + (size_t)image * layer->image_weight_bytes;
    const char *const weights = all_weights + (size_t)number * panel_bytes;
    const int finishes = form == WB_OF_FLOATS && filters == panel && !layer->activate &&
                         layer->output.type == WB_FLOATS && layer->residual.type != WB_BYTES;

    if (layer->staged_bytes && band != staged_band)
      wb_stage_band(layer, at->x, staged, image, first_row, rows, width, form);
    staged_band = band;
    strip.x = layer->staged_bytes ? staged
                                  : (const char *)at->x + (image * g->height + first_row * g->stride_y) * row_bytes;
    strip.x += group * group_channels * size;
    strip.pixels = rows * g->out_width;
    strip.weights = widens ? widened : weights;
    if (widens)
      for (size_t n = 0; n < panel_bytes; n += 2 * WB_LANES)
        wb_store(widened + 2 * n, wb_load_signed16((const int8_t *)weights + n));
    wb_fetch_ahead(&strip, number + 1 < panels ? weights + panel_bytes : all_weights, panel_bytes, layer->vectors);
    strip.start = at->start ? (const float *)at->start + filter : NULL;
    strip.has_low = finishes && layer->low > -INFINITY;
    strip.has_high = finishes && layer->high < INFINITY;
    strip.residual = finishes && at->residual ? (const float *)at->residual + place : NULL;
    strip.y = finishes ? (float *)at->y + place : sums;
    strip.y_step = finishes ? g->filters : panel;
    layer->multiply(&strip);
    if (!finishes) {
      const wb_block block = {sums, panel, 0, pixel, 1, strip.pixels, filter, filters};
      layer->finish(layer, at, &block);
    }
  }
}

#endif
