/* 3x3 convolution by Winograd's method, as Lavin and Gray give it: tiles of 4 or 2 outputs along each axis, from
   6 or 4 inputs. A tile of 4x4 takes a quarter of the multiplications.

   With integers it is exact. The weights are scaled by 24 or 2 along each axis, which makes them whole and fits
   16 bits. The sums may wrap around: the scale's odd factor has an inverse modulo 2^32, and the generator checks
   that the true sum leaves room for its power of two. */
#ifndef WB_WINOGRAD_H
#define WB_WINOGRAD_H

#include "gemm.h"

enum { WB_LANES_FP32, WB_LANES_INT16, WB_LANES_INT32 };

WB_INLINE wb_vector wb_plus(wb_vector a, wb_vector b, const int type) {
  return type == WB_LANES_FP32 ? wb_add(a, b) : type == WB_LANES_INT16 ? wb_add16(a, b) : wb_add32(a, b);
}

WB_INLINE wb_vector wb_minus(wb_vector a, wb_vector b, const int type) {
  return type == WB_LANES_FP32 ? wb_sub(a, b) : type == WB_LANES_INT16 ? wb_sub16(a, b) : wb_sub32(a, b);
}

/* a + factor * b */
WB_INLINE wb_vector wb_plus_times(wb_vector a, const int factor, wb_vector b, const int type) {
  const int size = factor < 0 ? -factor : factor;
  if (type == WB_LANES_FP32) return wb_fma(b, wb_splat((float)factor), a);
  b = type == WB_LANES_INT16 ? wb_times16(b, (uint16_t)size) : wb_times32(b, (uint32_t)size);
  return factor < 0 ? wb_minus(a, b, type) : wb_plus(a, b, type);
}

/* From `tile` + 2 inputs to as many points, in place. */
WB_INLINE void wb_input_transform(wb_vector *d, const int tile, const int type) {
  if (tile == 2) {
    const wb_vector d1 = d[1], d2 = d[2];
    d[0] = wb_minus(d[0], d2, type);
    d[1] = wb_plus(d1, d2, type);
    d[2] = wb_minus(d2, d1, type);
    d[3] = wb_minus(d1, d[3], type);
  } else {
    const wb_vector even = wb_minus(d[4], d[2], type), odd = wb_minus(d[3], d[1], type);
    const wb_vector even4 = wb_plus_times(d[4], -4, d[2], type), odd4 = wb_plus_times(d[3], -4, d[1], type);
    d[0] = wb_plus_times(even, 4, wb_minus(d[0], d[2], type), type);
    d[5] = wb_plus_times(wb_minus(d[5], d[3], type), -4, odd, type);
    d[1] = wb_plus(even4, odd4, type);
    d[2] = wb_minus(even4, odd4, type);
    d[3] = wb_plus_times(even, 2, odd, type);
    d[4] = wb_plus_times(even, -2, odd, type);
  }
}

/* From `tile` + 2 points to `tile` outputs, in place. The last point of 6 has a quarter of its weight. */
WB_INLINE void wb_output_transform(wb_vector *m, const int tile, const int type) {
  const wb_vector sum = wb_plus(m[1], m[2], type), difference = wb_minus(m[1], m[2], type);
  if (tile == 2) {
    m[0] = wb_plus(m[0], sum, type);
    m[1] = wb_minus(difference, m[3], type);
  } else {
    const wb_vector outer_sum = wb_plus(m[3], m[4], type), outer_difference = wb_minus(m[3], m[4], type);
    m[0] = wb_plus(wb_plus(m[0], sum, type), outer_sum, type);
    m[1] = wb_plus_times(difference, 2, outer_difference, type);
    m[2] = wb_plus_times(sum, 4, outer_sum, type);
    m[3] = wb_plus_times(wb_plus_times(difference, 8, outer_difference, type), 4, m[5], type);
  }
}

/* One tile of the input, whose corner is at (top, left) of `image`. Its points lie `point_stride` bytes apart. */
WB_INLINE void wb_input_tile(const wb_conv *conv, const char *image, int top, int left, char *to, size_t point_stride,
                             const int tile_y, const int tile_x, const int is_integer, const int is_inside) {
  const int type = is_integer ? WB_LANES_INT16 : WB_LANES_FP32, height = conv->geometry.height;
  const int width = conv->geometry.width, stride = is_integer ? WB_VECTOR_BYTES / 2 : WB_VECTOR_BYTES;
  const ptrdiff_t pixel_bytes = (ptrdiff_t)conv->geometry.channels * (is_integer ? 1 : 4);
  const wb_vector zero = wb_splat16(conv->input.zero_point);
  for (ptrdiff_t channel = 0; channel < pixel_bytes; channel += stride, to += WB_VECTOR_BYTES) {
    wb_vector rows[6][6], d[6];
    char *point = to;
    for (int y = 0; y < tile_y + 2; ++y) {
      const ptrdiff_t corner = ((ptrdiff_t)(top + y) * width + left) * pixel_bytes + channel;
      const unsigned columns = is_inside || (unsigned)(top + y) < (unsigned)height ? (unsigned)width : 0;
      WB_UNROLL for (int x = 0; x < tile_x + 2; ++x) {
        d[x] = wb_zero();
        if (is_inside || (unsigned)(left + x) < columns) {
          const char *from = image + (corner + x * pixel_bytes);
          d[x] = is_integer ? wb_sub16(wb_load_bytes16((const uint8_t *)from), zero) : wb_load(from);
        }
      }
      wb_input_transform(d, tile_x, type);
      WB_UNROLL for (int x = 0; x < tile_x + 2; ++x) rows[x][y] = d[x];
    }
    for (int x = 0; x < tile_x + 2; ++x) {
      WB_UNROLL for (int y = 0; y < tile_y + 2; ++y) d[y] = rows[x][y];
      wb_input_transform(d, tile_y, type);
      WB_UNROLL for (int y = 0; y < tile_y + 2; ++y) wb_store(point + (size_t)y * point_stride, d[y]);
      point += (size_t)(tile_y + 2) * point_stride;
    }
  }
}

/* One vector of filters of one tile, whose points and pixels lie `panel` floats apart. */
WB_INLINE void wb_output_tile(const float *points, wb_vector start, float *to, int panel,
                              const int tile_y, const int tile_x, const int is_integer) {
  const int type = is_integer ? WB_LANES_INT32 : WB_LANES_FP32, fours = (tile_y == 4) + (tile_x == 4);
  /* The inverses of 1, 3 and 9. */
  const uint32_t inverse = fours == 0 ? 1u : fours == 1 ? 0xaaaaaaabu : 0x38e38e39u;
  wb_vector columns[4][6], m[6];
  for (int x = 0; x < tile_x + 2; ++x) {
    WB_UNROLL for (int y = 0; y < tile_y + 2; ++y) m[y] = wb_load(points + (x * (tile_y + 2) + y) * panel);
    wb_output_transform(m, tile_y, type);
    WB_UNROLL for (int y = 0; y < tile_y; ++y) columns[y][x] = m[y];
  }
  for (int y = 0; y < tile_y; ++y) {
    WB_UNROLL for (int x = 0; x < tile_x + 2; ++x) m[x] = columns[y][x];
    wb_output_transform(m, tile_x, type);
    WB_UNROLL for (int x = 0; x < tile_x; ++x)
      wb_store(to + (y * tile_x + x) * panel,
               is_integer ? wb_shift_right32(wb_times32(m[x], inverse), 2 + 2 * fours) : wb_add(m[x], start));
  }
}

/* The channels fill whole vectors. Points are numbered column by column. */
WB_INLINE void wb_winograd(const wb_conv *conv, const wb_operands *at, int part, const int type, const int tile_y,
                           const int tile_x) {
  const int is_integer = type != WB_FP32;
  const wb_geometry *g = &conv->geometry;
  const int points = (tile_y + 2) * (tile_x + 2), panel = conv->vectors * WB_LANES;
  const int across = WB_CEIL_DIV(g->out_width, tile_x), image_tiles = across * WB_CEIL_DIV(g->out_height, tile_y);
  const int tiles = g->batch * image_tiles, panels = WB_CEIL_DIV(g->filters, panel);
  const int jobs = WB_CEIL_DIV(tiles, conv->band) * panels, end = WB_PART_START(jobs, part + 1, conv->parts);
  const size_t tile_bytes = (size_t)g->channels * (size_t)type, point_stride = conv->staged_bytes / (size_t)points;
  const size_t image_bytes = (size_t)g->height * (size_t)g->width * (size_t)g->channels * (is_integer ? 1 : 4);
  const size_t point_weight_bytes = tile_bytes * (size_t)panel;
  char *const staged = wb_scratch(conv, at, part);
  float *const outputs = (float *)(void *)(staged + conv->staged_bytes), *const sums = outputs + 16 * panel;
  int staged_band = -1;
  wb_gemm gemm;

  memset(&gemm, 0, sizeof gemm);
  gemm.pixel_stride = (ptrdiff_t)tile_bytes;
  gemm.taps_y = gemm.taps_x = 1;
  gemm.depth = (int)tile_bytes / 4;
  /* A tile's points lie together, with one more so that tiles do not fall on the same sets of the cache. */
  gemm.y_stride = (points + 1) * panel;

  for (int job = WB_PART_START(jobs, part, conv->parts); job < end; ++job) {
    const int band = job / panels, first = band * conv->band, count = WB_MIN(conv->band, tiles - first);
    const int number = job % panels, filter = number * panel;
    for (int n = 0; n < count && band != staged_band; ++n) {
      const int tile = (first + n) % image_tiles;
      const int top = tile / across * tile_y - g->top, left = tile % across * tile_x - g->left;
      const char *image = (const char *)at->x + (size_t)((first + n) / image_tiles) * image_bytes;
      char *to = staged + (size_t)n * tile_bytes;
      if (top >= 0 && left >= 0 && top + tile_y + 2 <= g->height && left + tile_x + 2 <= g->width)
        wb_input_tile(conv, image, top, left, to, point_stride, tile_y, tile_x, is_integer, 1);
      else
        wb_input_tile(conv, image, top, left, to, point_stride, tile_y, tile_x, is_integer, 0);
    }
    staged_band = band;

    gemm.pixels = gemm.width = count;
    wb_plan_prefetch(&gemm, NULL, point_weight_bytes, conv->vectors);
    for (int point = 0; point < points; ++point) {
      gemm.x = staged + (size_t)point * point_stride;
      gemm.weights = (const char *)at->weights + (size_t)(number * points + point) * point_weight_bytes;
      gemm.prefetch = (uintptr_t)gemm.weights + point_weight_bytes;
      gemm.y = sums + point * panel;
      conv->gemm_panel(&gemm);
    }

    for (int n = 0; n < count; ++n) {
      const int tile = (first + n) % image_tiles, top = tile / across * tile_y, left = tile % across * tile_x;
      const int row = (first + n) / image_tiles * g->out_height + top;
      const size_t pixel = (size_t)row * (size_t)g->out_width + (size_t)left;
      const wb_block block = {outputs, panel, tile_x * panel, pixel, WB_MIN(tile_y, g->out_height - top),
                              WB_MIN(tile_x, g->out_width - left), filter, WB_MIN(panel, g->filters - filter)};
      for (int lane = 0; lane < block.filters; lane += WB_LANES) {
        const wb_vector start = at->start ? wb_load((const float *)at->start + filter + lane) : wb_zero();
        wb_output_tile(sums + n * gemm.y_stride + lane, start, outputs + lane, panel, tile_y, tile_x,
                       is_integer);
      }
      conv->epilogue(conv, at, &block);
    }
  }
}

#endif
