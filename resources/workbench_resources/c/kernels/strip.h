/* The inner loop of every matrix product: a strip of pixels times one panel of weights, in tiles that fill the
   registers. */
#ifndef WB_STRIP_H
#define WB_STRIP_H

#include "layer.h"

#define WB_MOST_ROWS 6
#define WB_MOST_VECTORS 4
/* The pixels of a tile. With 16 registers, three vectors of filters leave room for four. */
#define WB_TILE_ROWS(vectors) (WB_LANES == 8 && (vectors) == 3 ? 4 : WB_MOST_ROWS)

/* Steps are in bytes, except `y_step`. The input is read where it lies: each tap is a run of `depth` words. */
typedef struct wb_strip {
  const char *x;
  int pixels, width;
  ptrdiff_t pixel_step, row_gap; /* After `width` pixels comes the gap. */
  int taps_y, taps_x, depth;
  ptrdiff_t tap_y_step, tap_x_step;
  const char *weights;
  const void *start; /* Or NULL for zeros. */
  float *y;
  ptrdiff_t y_step;
  /* For floats that go straight to the output. */
  const float *residual;
  int has_low, has_high;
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

/* Where the next tile starts. Offsets count from the strip's pointers. */
typedef struct {
  ptrdiff_t x, y;
  int left_in_row;
  uintptr_t ahead;
} wb_cursor;

WB_INLINE void wb_tile(const wb_strip *strip, wb_cursor *cursor, const int rows, const int vectors, const int form) {
  const int panel_step = vectors * WB_VECTOR_BYTES;
  wb_vector sums[WB_MOST_ROWS][WB_MOST_VECTORS];
  const char *x[WB_MOST_ROWS], *weights = strip->weights;
  ptrdiff_t tap_row = 0;
  int taps_y = strip->taps_y;
  if (cursor->left_in_row > rows) {
    cursor->left_in_row -= rows;
    WB_UNROLL for (int r = 0; r < rows; ++r, cursor->x += strip->pixel_step) x[r] = strip->x + cursor->x;
  } else {
    WB_UNROLL for (int r = 0; r < rows; ++r) {
      x[r] = strip->x + cursor->x;
      cursor->x += strip->pixel_step;
      if (--cursor->left_in_row == 0) {
        cursor->left_in_row = strip->width;
        cursor->x += strip->row_gap;
      }
    }
  }
  WB_UNROLL for (int v = 0; v < vectors; ++v) {
    const wb_vector start = strip->start ? wb_load((const char *)strip->start + v * WB_VECTOR_BYTES) : wb_zero();
    WB_UNROLL for (int r = 0; r < rows; ++r) sums[r][v] = start;
  }
  do {
    ptrdiff_t tap = tap_row;
    int taps_x = strip->taps_x;
    do {
      const char *const fours_end = weights + (ptrdiff_t)(strip->depth & ~3) * panel_step;
      ptrdiff_t at = tap;
      for (; weights != fours_end; at += 16, weights += 4 * panel_step) {
        WB_FORGET(at);
        WB_UNROLL for (int n = 0; n < 4; ++n) {
          if (n % 2 == 0) {
            WB_PREFETCH(cursor->ahead);
            cursor->ahead += strip->ahead_step;
          }
          wb_tile_step(sums, x, at + 4 * n, weights + n * panel_step, rows, vectors, form);
        }
      }
      for (int n = strip->depth & 3; n > 0; --n, at += 4, weights += panel_step) {
        WB_FORGET(at);
        wb_tile_step(sums, x, at, weights, rows, vectors, form);
      }
      tap += strip->tap_x_step;
    } while (--taps_x);
    tap_row += strip->tap_y_step;
  } while (--taps_y);

  WB_FORGET(strip);
  {
    const ptrdiff_t y_step = strip->y_step;
    float *out = strip->y + cursor->y;
    if (form == WB_OF_FLOATS && strip->residual) {
      const float *residual = strip->residual + cursor->y;
      WB_UNROLL for (int r = 0; r < rows; ++r) {
        if (r) residual += y_step;
        WB_FORGET(residual);
        WB_UNROLL for (int v = 0; v < vectors; ++v) sums[r][v] = wb_add(sums[r][v], wb_load(residual + v * WB_LANES));
      }
    }
    if (form == WB_OF_FLOATS && strip->has_low) {
      WB_UNROLL for (int r = 0; r < rows; ++r) {
        WB_UNROLL for (int v = 0; v < vectors; ++v) sums[r][v] = wb_at_least(sums[r][v], wb_splat(strip->low));
      }
    }
    if (form == WB_OF_FLOATS && strip->has_high) {
      WB_UNROLL for (int r = 0; r < rows; ++r) {
        WB_UNROLL for (int v = 0; v < vectors; ++v) sums[r][v] = wb_at_most(sums[r][v], wb_splat(strip->high));
      }
    }
    WB_UNROLL for (int r = 0; r < rows; ++r) {
      if (r) out += y_step;
      WB_FORGET(out);
      WB_UNROLL for (int v = 0; v < vectors; ++v) wb_store(out + v * WB_LANES, sums[r][v]);
    }
    cursor->y += rows * y_step;
  }
}

/* The tiles differ by one row at most, so that the last one is not too thin to keep the multipliers busy. */
WB_INLINE void wb_multiply(const wb_strip *strip, const int vectors, const int form) {
  const int tiles = WB_CEILING(strip->pixels, WB_TILE_ROWS(vectors));
  const int thin = strip->pixels / tiles, thick_tiles = strip->pixels % tiles;
  wb_cursor cursor;
  cursor.x = cursor.y = 0;
  cursor.left_in_row = strip->row_gap ? strip->width : strip->pixels + 1;
  cursor.ahead = strip->ahead;
  WB_UNROLL for (int rows = WB_TILE_ROWS(vectors); rows > 0; --rows)
    for (int count = rows == thin + 1 ? thick_tiles : rows == thin ? tiles - thick_tiles : 0; count > 0; --count)
      wb_tile(strip, &cursor, rows, vectors, form);
}

#endif
