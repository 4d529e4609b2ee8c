/* Convolution of each channel with a kernel of its own. It is compiled for each shape: `layer` is a constant.
   Bytes are summed as floats, which hold such small whole numbers exactly. */
#ifndef WB_DEPTHWISE_H
#define WB_DEPTHWISE_H

#include "layer.h"

#define WB_MOST_PIXELS 8
#define WB_MOST_HELD_TAPS 7

WB_INLINE wb_vector wb_depthwise_input(const wb_layer *layer, const void *x, ptrdiff_t place, int count) {
  if (layer->input.type == WB_FLOATS) return wb_get((const float *)x + place, count);
  return wb_to_float(wb_sub32(wb_get_bytes((const uint8_t *)x + place, count), wb_splat32(layer->input.zero)));
}

/* `band` neighbouring outputs, for one vector of channels. `left` and `top` are where the first one's window starts. */
WB_INLINE void wb_depthwise_tile(const wb_layer *layer, const wb_operands *at, int image, int top, int left,
                                 int channel, float *y, const int y_step, const int count, const int finishes,
                                 const int is_inside) {
  const wb_geometry *g = &layer->geometry;
  const int pixels = layer->band, taps = g->kernel_width, stride = g->stride_x;
  const float *weights = (const float *)at->weights + (ptrdiff_t)channel * g->kernel_height * taps;
  const wb_vector start = at->start ? wb_load((const float *)at->start + channel) : wb_zero();
  wb_vector sums[WB_MOST_PIXELS];
  WB_UNROLL for (int p = 0; p < pixels; ++p) sums[p] = start;
  for (int tap_y = 0; tap_y < g->kernel_height; ++tap_y, weights += taps * WB_LANES) {
    const int row = top + tap_y * g->dilation_y;
    const ptrdiff_t corner = (((ptrdiff_t)image * g->height + row) * g->width + left) * g->channels + channel;
    if ((unsigned)row >= (unsigned)g->height) continue;
    if (g->dilation_x == 1 && taps <= WB_MOST_HELD_TAPS && stride <= 2) {
      /* Each input is loaded once, for all the outputs that it is part of. */
      wb_vector w[WB_MOST_HELD_TAPS];
      WB_UNROLL for (int tap = 0; tap < taps; ++tap) w[tap] = wb_load(weights + tap * WB_LANES);
      WB_UNROLL for (int column = 0; column < (pixels - 1) * stride + taps; ++column) {
        wb_vector x = wb_zero();
        if (is_inside || (unsigned)(left + column) < (unsigned)g->width)
          x = wb_depthwise_input(layer, at->x, corner + (ptrdiff_t)column * g->channels, count);
        WB_UNROLL for (int tap = 0; tap < taps; ++tap) {
          const int p = (column - tap) / stride;
          if (column >= tap && (column - tap) % stride == 0 && p < pixels) sums[p] = wb_fma(x, w[tap], sums[p]);
        }
      }
    } else {
      for (int tap = 0; tap < taps; ++tap) {
        const wb_vector w = wb_load(weights + tap * WB_LANES);
        WB_UNROLL for (int p = 0; p < pixels; ++p) {
          const int column = p * stride + tap * g->dilation_x;
          const ptrdiff_t place = corner + (ptrdiff_t)column * g->channels;
          if (is_inside || (unsigned)(left + column) < (unsigned)g->width)
            sums[p] = wb_fma(wb_depthwise_input(layer, at->x, place, count), w, sums[p]);
        }
      }
    }
  }
  WB_UNROLL for (int p = 0; p < pixels; ++p) {
    if (finishes) wb_put(y + p * y_step + channel, wb_clamp(sums[p], layer->low, layer->high), count);
    else wb_store(y + p * y_step + channel, sums[p]);
  }
}

WB_INLINE void wb_depthwise(const wb_layer *layer, const wb_operands *at, int part, const int form) {
  const wb_geometry *g = &layer->geometry;
  const int finishes = form == WB_OF_FLOATS && layer->output.type == WB_FLOATS && !layer->activate &&
                       layer->residual.type == WB_NONE;
  const int whole = g->channels / WB_LANES * WB_LANES, rows = g->batch * g->out_height;
  const int y_step = finishes ? g->channels : WB_CEILING(g->channels, WB_LANES) * WB_LANES;
  const int reach = (layer->band - 1) * g->stride_x + (g->kernel_width - 1) * g->dilation_x + 1;
  float *const sums = (float *)(void *)wb_scratch(layer, at, part);
  for (int row = WB_SHARE(rows, part, layer->parts); row < WB_SHARE(rows, part + 1, layer->parts); ++row) {
    const int image = row / g->out_height, top = row % g->out_height * g->stride_y - g->top;
    for (int done = 0; done < g->out_width; done += layer->band) {
      /* The last tile overlaps the one before it. */
      const int first = WB_LESSER(done, g->out_width - layer->band), left = first * g->stride_x - g->left;
      const size_t pixel = (size_t)row * (size_t)g->out_width + (size_t)first;
      float *const y = finishes ? (float *)at->y + pixel * (size_t)g->channels : sums;
      if (left >= 0 && left + reach <= g->width)
        for (int channel = 0; channel < whole; channel += WB_LANES)
          wb_depthwise_tile(layer, at, image, top, left, channel, y, y_step, WB_LANES, finishes, 1);
      else
        for (int channel = 0; channel < whole; channel += WB_LANES)
          wb_depthwise_tile(layer, at, image, top, left, channel, y, y_step, WB_LANES, finishes, 0);
      if (whole < g->channels)
        wb_depthwise_tile(layer, at, image, top, left, whole, y, y_step, g->channels - whole, finishes, 0);
      if (!finishes) {
        const int again = done - first;
        const wb_block block = {sums + again * y_step, y_step, 0, pixel + (size_t)again,
                                1, layer->band - again, 0, g->channels};
        layer->finish(layer, at, &block);
      }
    }
  }
}

#endif
