/* The inner loop of every matrix product: a run of pixels times one panel of packed weights. The microkernel keeps a
   tile of up to 6 pixels by 4 vectors of filters in registers, so that each load serves several multiplications. */
#ifndef WB_GEMM_H
#define WB_GEMM_H

#include "conv.h"

#define WB_MAX_ROWS 6
#define WB_MAX_VECTORS 4
/* The pixels of a tile. With 16 registers, three vectors of filters leave room for four. */
#define WB_TILE_ROWS(vectors) (WB_LANES == 8 && (vectors) == 3 ? 4 : WB_MAX_ROWS)

/* Strides are in bytes, except `y_stride`. The input is read where it lies: each tap is a run of `depth` words. */
typedef struct wb_gemm {
  const char *x;
  int pixels, width;
  ptrdiff_t pixel_stride, row_gap; /* After `width` pixels comes the gap. */
  int taps_y, taps_x, depth;
  ptrdiff_t tap_y_stride, tap_x_stride;
  const char *weights;
  const void *start; /* Or NULL for zeros. */
  float *y;
  ptrdiff_t y_stride;
  /* For floats that go straight to the output. */
  const float *residual;
  int has_low, has_high;
  float low, high;
  /* The weights that come next, which are prefetched evenly while this panel is computed. */
  uintptr_t prefetch, prefetch_stride;
} wb_gemm;

WB_INLINE void wb_plan_prefetch(wb_gemm *gemm, const void *next, size_t bytes, const int vectors) {
  const int tiles = WB_CEIL_DIV(gemm->pixels, WB_TILE_ROWS(vectors));
  const size_t prefetches = (size_t)tiles * (size_t)(gemm->taps_y * gemm->taps_x) * (size_t)(gemm->depth / 4) * 2;
  gemm->prefetch = (uintptr_t)next;
  gemm->prefetch_stride = prefetches ? WB_CEIL_DIV(bytes, prefetches) : 0;
}

WB_INLINE void wb_outer_product(wb_vector sums[WB_MAX_ROWS][WB_MAX_VECTORS], const char *const *x, ptrdiff_t at,
                                const char *weights, const int rows, const int vectors, const int type) {
  wb_vector w[WB_MAX_VECTORS];
  WB_UNROLL for (int v = 0; v < vectors; ++v) w[v] = wb_load(weights + v * WB_VECTOR_BYTES);
  WB_UNROLL for (int r = 0; r < rows; ++r) {
    const wb_vector word = wb_broadcast(x[r] + at, type != WB_FP32);
    WB_UNROLL for (int v = 0; v < vectors; ++v) sums[r][v] = wb_multiply_add(sums[r][v], word, w[v], type);
  }
}

/* Where the next tile starts. Offsets count from the pointers of the wb_gemm. */
typedef struct {
  ptrdiff_t x, y;
  int left_in_row;
  uintptr_t prefetch;
} wb_cursor;

WB_INLINE void wb_microkernel(const wb_gemm *gemm, wb_cursor *cursor, const int rows, const int vectors,
                              const int type) {
  const int panel_stride = vectors * WB_VECTOR_BYTES;
  wb_vector sums[WB_MAX_ROWS][WB_MAX_VECTORS];
  const char *x[WB_MAX_ROWS], *weights = gemm->weights;
  ptrdiff_t tap_row = 0;
  int taps_y = gemm->taps_y;
  if (cursor->left_in_row > rows) {
    cursor->left_in_row -= rows;
    WB_UNROLL for (int r = 0; r < rows; ++r, cursor->x += gemm->pixel_stride) x[r] = gemm->x + cursor->x;
  } else {
    WB_UNROLL for (int r = 0; r < rows; ++r) {
      x[r] = gemm->x + cursor->x;
      cursor->x += gemm->pixel_stride;
      if (--cursor->left_in_row == 0) {
        cursor->left_in_row = gemm->width;
        cursor->x += gemm->row_gap;
      }
    }
  }
  WB_UNROLL for (int v = 0; v < vectors; ++v) {
    const wb_vector start = gemm->start ? wb_load((const char *)gemm->start + v * WB_VECTOR_BYTES) : wb_zero();
    WB_UNROLL for (int r = 0; r < rows; ++r) sums[r][v] = start;
  }
  do {
    ptrdiff_t tap = tap_row;
    int taps_x = gemm->taps_x;
    do {
      const char *const fours_end = weights + (ptrdiff_t)(gemm->depth & ~3) * panel_stride;
      ptrdiff_t at = tap;
      for (; weights != fours_end; at += 16, weights += 4 * panel_stride) {
        WB_OPAQUE(at);
        WB_UNROLL for (int n = 0; n < 4; ++n) {
          if (n % 2 == 0) {
            WB_PREFETCH(cursor->prefetch);
            cursor->prefetch += gemm->prefetch_stride;
          }
          wb_outer_product(sums, x, at + 4 * n, weights + n * panel_stride, rows, vectors, type);
        }
      }
      for (int n = gemm->depth & 3; n > 0; --n, at += 4, weights += panel_stride) {
        WB_OPAQUE(at);
        wb_outer_product(sums, x, at, weights, rows, vectors, type);
      }
      tap += gemm->tap_x_stride;
    } while (--taps_x);
    tap_row += gemm->tap_y_stride;
  } while (--taps_y);

  WB_OPAQUE(gemm);
  {
    const ptrdiff_t y_stride = gemm->y_stride;
    float *out = gemm->y + cursor->y;
    if (type == WB_FP32 && gemm->residual) {
      const float *residual = gemm->residual + cursor->y;
      WB_UNROLL for (int r = 0; r < rows; ++r) {
        if (r) residual += y_stride;
        WB_OPAQUE(residual);
        WB_UNROLL for (int v = 0; v < vectors; ++v) sums[r][v] = wb_add(sums[r][v], wb_load(residual + v * WB_LANES));
      }
    }
    if (type == WB_FP32 && gemm->has_low) {
      WB_UNROLL for (int r = 0; r < rows; ++r) {
        WB_UNROLL for (int v = 0; v < vectors; ++v) sums[r][v] = wb_at_least(sums[r][v], wb_splat(gemm->low));
      }
    }
    if (type == WB_FP32 && gemm->has_high) {
      WB_UNROLL for (int r = 0; r < rows; ++r) {
        WB_UNROLL for (int v = 0; v < vectors; ++v) sums[r][v] = wb_at_most(sums[r][v], wb_splat(gemm->high));
      }
    }
    WB_UNROLL for (int r = 0; r < rows; ++r) {
      if (r) out += y_stride;
      WB_OPAQUE(out);
      WB_UNROLL for (int v = 0; v < vectors; ++v) wb_store(out + v * WB_LANES, sums[r][v]);
    }
    cursor->y += rows * y_stride;
  }
}

/* The tiles differ by one row at most, so that the last one is not too thin to keep the multipliers busy. */
WB_INLINE void wb_gemm_panel(const wb_gemm *gemm, const int vectors, const int type) {
  const int tiles = WB_CEIL_DIV(gemm->pixels, WB_TILE_ROWS(vectors));
  const int thin = gemm->pixels / tiles, thick_tiles = gemm->pixels % tiles;
  wb_cursor cursor;
  cursor.x = cursor.y = 0;
  cursor.left_in_row = gemm->row_gap ? gemm->width : gemm->pixels + 1;
  cursor.prefetch = gemm->prefetch;
  WB_UNROLL for (int rows = WB_TILE_ROWS(vectors); rows > 0; --rows)
    for (int count = rows == thin + 1 ? thick_tiles : rows == thin ? tiles - thick_tiles : 0; count > 0; --count)
      wb_microkernel(gemm, &cursor, rows, vectors, type);
}

#endif
