/* Convolution of each channel with a kernel of its own. It is compiled for each shape: `conv` is a constant.
   Bytes are summed as floats, which hold such small whole numbers exactly. */
#ifndef WB_DEPTHWISE_H
#define WB_DEPTHWISE_H

#include "conv.h"

#define WB_MAX_PIXELS 8
#define WB_MAX_HELD_TAPS 7

WB_INLINE wb_vector wb_depthwise_input(const wb_conv *conv, const void *x, ptrdiff_t index, int count) {
  if (conv->input.type == WB_FLOAT) return wb_load_n((const float *)x + index, count);
  return wb_to_float(wb_sub32(wb_load_bytes_n((const uint8_t *)x + index, count), wb_splat32(conv->input.zero_point)));
}

/* `band` neighbouring outputs, for one vector of channels. `left` and `top` are where the first one's window starts. */
WB_INLINE void wb_depthwise_tile(const wb_conv *conv, const wb_operands *at, int image, int top, int left,
                                 int channel, float *y, const int y_stride, const int count, const int is_fused,
                                 const int is_inside) {
  const wb_geometry *g = &conv->geometry;
  const int pixels = conv->band, taps = g->kernel_width, stride = g->stride_x;
  const float *weights = (const float *)at->weights + (ptrdiff_t)channel * g->kernel_height * taps;
  const wb_vector start = at->start ? wb_load((const float *)at->start + channel) : wb_zero();
  wb_vector sums[WB_MAX_PIXELS];
  WB_UNROLL for (int p = 0; p < pixels; ++p) sums[p] = start;
  for (int tap_y = 0; tap_y < g->kernel_height; ++tap_y, weights += taps * WB_LANES) {
    const int row = top + tap_y * g->dilation_y;
    const ptrdiff_t corner = (((ptrdiff_t)image * g->height + row) * g->width + left) * g->channels + channel;
    if ((unsigned)row >= (unsigned)g->height) continue;
    if (g->dilation_x == 1 && taps <= WB_MAX_HELD_TAPS && stride <= 2) {
      /* Each input is loaded once, for all the outputs that it is part of. */
      wb_vector w[WB_MAX_HELD_TAPS];
      WB_UNROLL for (int tap = 0; tap < taps; ++tap) w[tap] = wb_load(weights + tap * WB_LANES);
      WB_UNROLL for (int column = 0; column < (pixels - 1) * stride + taps; ++column) {
        wb_vector x = wb_zero();
        if (is_inside || (unsigned)(left + column) < (unsigned)g->width)
          x = wb_depthwise_input(conv, at->x, corner + (ptrdiff_t)column * g->channels, count);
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
          const ptrdiff_t index = corner + (ptrdiff_t)column * g->channels;
          if (is_inside || (unsigned)(left + column) < (unsigned)g->width)
            sums[p] = wb_fma(wb_depthwise_input(conv, at->x, index, count), w, sums[p]);
        }
      }
    }
  }
  WB_UNROLL for (int p = 0; p < pixels; ++p) {
    if (is_fused) wb_store_n(y + p * y_stride + channel, wb_clamp(sums[p], conv->low, conv->high), count);
    else wb_store(y + p * y_stride + channel, sums[p]);
  }
}

WB_INLINE void wb_depthwise(const wb_conv *conv, const wb_operands *at, int part, const int type) {
  const wb_geometry *g = &conv->geometry;
  const int is_fused = type == WB_FP32 && conv->output.type == WB_FLOAT && !conv->activate &&
                       conv->residual.type == WB_NONE;
  const int whole = g->channels / WB_LANES * WB_LANES, rows = g->batch * g->out_height;
  const int y_stride = is_fused ? g->channels : WB_CEIL_DIV(g->channels, WB_LANES) * WB_LANES;
  const int extent = (conv->band - 1) * g->stride_x + (g->kernel_width - 1) * g->dilation_x + 1;
  float *const sums = (float *)(void *)wb_scratch(conv, at, part);
  for (int row = WB_PART_START(rows, part, conv->parts); row < WB_PART_START(rows, part + 1, conv->parts); ++row) {
    const int image = row / g->out_height, top = row % g->out_height * g->stride_y - g->top;
    for (int done = 0; done < g->out_width; done += conv->band) {
      /* The last tile overlaps the one before it. */
      const int first = WB_MIN(done, g->out_width - conv->band), left = first * g->stride_x - g->left;
      const size_t pixel = (size_t)row * (size_t)g->out_width + (size_t)first;
      float *const y = is_fused ? (float *)at->y + pixel * (size_t)g->channels : sums;
      if (left >= 0 && left + extent <= g->width)
        for (int channel = 0; channel < whole; channel += WB_LANES)
          wb_depthwise_tile(conv, at, image, top, left, channel, y, y_stride, WB_LANES, is_fused, 1);
      else
        for (int channel = 0; channel < whole; channel += WB_LANES)
          wb_depthwise_tile(conv, at, image, top, left, channel, y, y_stride, WB_LANES, is_fused, 0);
      if (whole < g->channels)
        wb_depthwise_tile(conv, at, image, top, left, whole, y, y_stride, g->channels - whole, is_fused, 0);
      if (!is_fused) {
        const int again = done - first;
        const wb_block block = {sums + again * y_stride, y_stride, 0, pixel + (size_t)again,
                                1, conv->band - again, 0, g->channels};
        conv->epilogue(conv, at, &block);
      }
    }
  }
}

#endif
