/* The inner loop of every matrix product: a strip of pixels times one panel of weights, in tiles that fill the
   registers. */
#ifndef WB_STRIP_H
#define WB_STRIP_H

#include "layer.h"

#define WB_MOST_ROWS 6
#define WB_MOST_VECTORS 4
/* The pixels of a tile. With 16 registers, three vectors of filters leave room for four. */
#define WB_TILE_ROWS(vectors) (WB_LANES == 8 && (vectors) == 3 ? 4 : WB_MOST_ROWS)

/* Steps are in bytes, but for `y_step`. The input is read where it lies: each tap of the kernel is a run of `depth` words. */
typedef struct wb_strip {
  const char *x;
  int pixels, width;
  ptrdiff_t pixel_step, row_step;
  int taps_y, taps_x, depth;
  ptrdiff_t tap_y_step, tap_x_step;
  const char *weights;
  const void *start; /* Or NULL for zeros. */
  float *y;
  ptrdiff_t y_step;
  /* For floats that go straight to the output. */
  int finishes;
  const float *residual;
  float low, high;
  /* The weights that come next, which are fetched evenly while this strip is computed. */
  uintptr_t ahead, ahead_step;
} wb_strip;

WB_INLINE void wb_fetch_ahead(wb_strip *strip, const void *next, size_t bytes, const int vectors) {
  const int tiles = WB_CEILING(strip->pixels, WB_TILE_ROWS(vectors));
  const size_t turns = (size_t)tiles * (size_t)(strip->taps_y * strip->taps_x) * (size_t)(strip->depth / 4) * 2;
  strip->ahead = (uintptr_t)next;
  strip->ahead_step = turns ? WB_CEILING(bytes, turns) : 0;
}

WB_INLINE void wb_tile_step(wb_vector sums[WB_MOST_ROWS][WB_MOST_VECTORS], const char *const *x, ptrdiff_t at,
                            const char *weights, const int rows, const int vectors, const int form) {
  wb_vector w[WB_MOST_VECTORS];
  WB_UNROLL for (int v = 0; v < vectors; ++v) w[v] = wb_load(weights + v * WB_VECTOR_BYTES);
  WB_UNROLL for (int r = 0; r < rows; ++r) {
    const wb_vector word = wb_broadcast(x[r] + at, form != WB_OF_FLOATS);
    WB_UNROLL for (int v = 0; v < vectors; ++v) sums[r][v] = wb_multiply_add(sums[r][v], word, w[v], form);
  }
}

/* `count` tiles of `rows` pixels. `strip` moves past them, and `column` with it. */
WB_INLINE void wb_tiles(wb_strip *strip, int *column, int count, const int rows, const int vectors,
                        const int form) {
  const int panel_step = vectors * WB_VECTOR_BYTES;
  for (; count > 0; --count) {
    wb_vector sums[WB_MOST_ROWS][WB_MOST_VECTORS];
    const char *x[WB_MOST_ROWS], *weights = strip->weights;
    uintptr_t ahead = strip->ahead;
    WB_UNROLL for (int r = 0; r < rows; ++r) {
      if (*column == strip->width) {
        *column = 0;
        strip->x += strip->row_step;
      }
      x[r] = strip->x + (*column)++ * strip->pixel_step;
    }
    WB_UNROLL for (int v = 0; v < vectors; ++v) {
      const wb_vector start = strip->start ? wb_load((const char *)strip->start + v * WB_VECTOR_BYTES) : wb_zero();
      WB_UNROLL for (int r = 0; r < rows; ++r) sums[r][v] = start;
    }
    for (int tap_y = 0; tap_y < strip->taps_y; ++tap_y)
      for (int tap_x = 0; tap_x < strip->taps_x; ++tap_x) {
        ptrdiff_t at = tap_y * strip->tap_y_step + tap_x * strip->tap_x_step;
        const ptrdiff_t end = at + 4 * (ptrdiff_t)strip->depth, last = end - 16;
        for (; at <= last; at += 16, weights += 4 * panel_step) {
          WB_UNROLL for (int n = 0; n < 4; ++n) {
            if (n % 2 == 0) {
              WB_PREFETCH(ahead);
              ahead += strip->ahead_step;
            }
            wb_tile_step(sums, x, at + 4 * n, weights + n * panel_step, rows, vectors, form);
          }
        }
        for (; at < end; at += 4, weights += panel_step) wb_tile_step(sums, x, at, weights, rows, vectors, form);
      }
    strip->ahead = ahead;
    if (form == WB_OF_FLOATS && strip->finishes) {
      if (strip->residual) {
        WB_UNROLL for (int r = 0; r < rows; ++r) {
          WB_UNROLL for (int v = 0; v < vectors; ++v)
            sums[r][v] = wb_add(sums[r][v], wb_load(strip->residual + r * strip->y_step + v * WB_LANES));
        }
        if (strip->pixels > rows) strip->residual += rows * strip->y_step;
      }
      WB_UNROLL for (int r = 0; r < rows; ++r) {
        WB_UNROLL for (int v = 0; v < vectors; ++v) sums[r][v] = wb_clamp(sums[r][v], strip->low, strip->high);
      }
    }
    WB_UNROLL for (int r = 0; r < rows; ++r) {
      WB_UNROLL for (int v = 0; v < vectors; ++v) wb_store(strip->y + r * strip->y_step + v * WB_LANES, sums[r][v]);
    }
    strip->pixels -= rows;
    if (strip->pixels) strip->y += rows * strip->y_step;
  }
}

/* The tiles differ by one row at most, so that the last one is not too thin to keep the multipliers busy. */
WB_INLINE void wb_multiply(const wb_strip *given, const int vectors, const int form) {
  wb_strip strip = *given;
  const int tiles = WB_CEILING(strip.pixels, WB_TILE_ROWS(vectors));
  const int thin = strip.pixels / tiles, thick_tiles = strip.pixels % tiles;
  int column = 0;
  WB_UNROLL for (int rows = WB_TILE_ROWS(vectors); rows > 0; --rows)
    wb_tiles(&strip, &column, rows == thin + 1 ? thick_tiles : rows == thin ? tiles - thick_tiles : 0, rows, vectors,
             form);
}

#endif
