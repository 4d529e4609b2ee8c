/* A dense layer on one row. Each weight is used once, so they are read front to back, and the sums of many filters
   hide the multipliers' latency. It is compiled for each shape: `conv` is a constant. */
#ifndef WB_MATVEC_H
#define WB_MATVEC_H

#include "staging.h"

#define WB_MATVEC_VECTORS 8

/* A thin panel keeps several accumulators for each filter, over alternate inputs. */
WB_INLINE void wb_matvec_panel(const wb_conv *conv, const wb_operands *at, const char *x, int filter,
                               const int vectors, const int type) {
  const int is_integer = type != WB_FP32, widens = type == WB_INT16;
  const int weight_bytes = widens ? WB_VECTOR_BYTES / 2 : WB_VECTOR_BYTES;
  const int depth = WB_CEIL_DIV(conv->geometry.channels * type, 4);
  const int accumulators = WB_MIN(WB_MATVEC_VECTORS / vectors, depth);
  const int kind = is_integer ? WB_INTEGER_SUMS : WB_FLOAT_SUMS;
  const char *weights = (const char *)at->weights + (size_t)(filter / WB_LANES) * (size_t)depth * (size_t)weight_bytes;
  const int is_large = (size_t)conv->geometry.filters * (size_t)depth > 8192; /* For the first-level cache. */
  wb_vector sums[WB_MATVEC_VECTORS];
  WB_UNROLL for (int n = 0; n < accumulators * vectors; ++n)
    sums[n] = at->start && n < vectors ? wb_load((const float *)at->start + filter + n * WB_LANES) : wb_zero();
  for (int k = 0; k < depth; k += accumulators) {
    WB_UNROLL for (int a = 0; a < accumulators; ++a) {
      if (depth % accumulators == 0 || k + a < depth) {
        const wb_vector word = wb_broadcast(x + 4 * (k + a), is_integer);
        WB_UNROLL for (int v = 0; v < vectors; ++v) {
          const wb_vector w = widens ? wb_load_signed16((const int8_t *)weights) : wb_load(weights);
          sums[a * vectors + v] = wb_multiply_add(sums[a * vectors + v], word, w, type);
          if (is_large && (a * vectors + v) * weight_bytes % 64 == 0) WB_PREFETCH_NEAR((uintptr_t)weights + 2048);
          weights += weight_bytes;
        }
      }
    }
  }
  WB_UNROLL for (int a = accumulators - 1; a > 0; --a) {
    WB_UNROLL for (int v = 0; v < vectors; ++v) {
      wb_vector *into = &sums[(a - 1) / 2 * vectors + v];
      *into = is_integer ? wb_add32(*into, sums[a * vectors + v]) : wb_add(*into, sums[a * vectors + v]);
    }
  }
  WB_UNROLL for (int v = 0; v < vectors; ++v) {
    const int first = filter + v * WB_LANES, count = WB_MIN(WB_LANES, conv->geometry.filters - first);
    const wb_vector scale = is_integer ? wb_load(at->scale + first) : wb_zero();
    const wb_vector bias = is_integer ? wb_load(at->bias + first) : wb_zero();
    wb_epilogue_vector(conv, at, sums[v], scale, bias, (size_t)first, count, kind, conv->residual.type,
                       conv->output.type, conv->activate);
  }
}

WB_INLINE void wb_matvec(const wb_conv *conv, const wb_operands *at, int part, const int type) {
  const int is_integer = type != WB_FP32;
  const int panel = WB_MATVEC_VECTORS * WB_LANES, filters = conv->geometry.filters, whole = filters / panel;
  const char *x = is_integer ? wb_scratch(conv, at, part) : (const char *)at->x;
  const int first = conv->parts > 1 ? WB_PART_START(whole, part, conv->parts) : 0;
  const int end = conv->parts > 1 ? WB_PART_START(whole, part + 1, conv->parts) : whole;
  if (is_integer)
    wb_stage(wb_scratch(conv, at, part), at->x, 0, (size_t)conv->geometry.channels, conv->input.zero_point, type);
  for (int number = first; number < end; ++number)
    wb_matvec_panel(conv, at, x, number * panel, WB_MATVEC_VECTORS, type);
  if (filters % panel && part == 0)
    wb_matvec_panel(conv, at, x, whole * panel, WB_CEIL_DIV(filters % panel, WB_LANES), type);
}

#endif
