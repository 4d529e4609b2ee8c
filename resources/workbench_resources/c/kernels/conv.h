/* A convolution or a dense layer as the kernels see it, and the epilogue that turns their sums into outputs.
   Tensors are batch, height, width, channels. Weights lie in the order in which the kernel reads them. */
#ifndef WB_CONV_H
#define WB_CONV_H

struct wb_gemm;
struct wb_conv;
struct wb_operands;
struct wb_block;

typedef struct {
  int batch, height, width, channels, groups, filters, out_height, out_width;
  int kernel_height, kernel_width, stride_y, stride_x, dilation_y, dilation_x, top, left;
} wb_geometry;

enum { WB_NONE, WB_FLOAT, WB_QUANTIZED };

/* A tensor's type. Quantized values are bytes, which stand for (byte - zero_point) * scale. */
typedef struct {
  int type, zero_point;
  float scale;
} wb_quantization;

typedef wb_vector (*wb_activation)(wb_vector);

typedef struct wb_conv {
  wb_geometry geometry;
  wb_quantization input, residual, output;
  /* The result is activate(clamp(sum * scale + bias + residual, low, high)). */
  float low, high;
  wb_activation activate;

  /* The network's own instances of wb_gemm_panel and wb_epilogue. */
  void (*gemm_panel)(const struct wb_gemm *);
  void (*epilogue)(const struct wb_conv *, const struct wb_operands *, const struct wb_block *);
  int vectors; /* A panel holds this many vectors of filters, */
  int band;    /* and meets this many rows, tiles or pixels of the output before the next one does. */
  int parts;   /* How many threads can share the layer. */
  /* The weights of each image, where they are another layer's result. Otherwise 0. */
  size_t image_weight_bytes;
  /* Each part's scratch memory holds the input as the kernel reads it, then widened weights, then the sums. */
  size_t staged_bytes, widened_bytes, scratch_bytes;
} wb_conv;

/* The numbers for each filter can be read one panel past their end. */
typedef struct wb_operands {
  const void *x, *weights;
  const void *start;         /* What a sum starts from: the bias, or for integers the share of the zero point. */
  const float *scale, *bias; /* For integer sums only. */
  const void *residual;
  void *y, *scratch;
} wb_operands;

WB_INLINE char *wb_scratch(const wb_conv *conv, const wb_operands *at, int part) {
  return (char *)at->scratch + (size_t)part * conv->scratch_bytes;
}

/* The type that is multiplied, as the bytes of one element.
   A word of four bytes holds what one lane takes at a time. */
enum { WB_INT8 = 1, WB_INT16 = 2, WB_FP32 = 4 };

WB_INLINE wb_vector wb_multiply_add(wb_vector sum, wb_vector x, wb_vector w, const int type) {
#ifdef WB_HAS_DOT8
  if (type == WB_INT8) return wb_dot8(sum, x, w);
#endif
#ifdef WB_HAS_DOT32
  if (type == WB_FP32) return wb_dot32(sum, x, w);
#endif
  return type == WB_FP32 ? wb_fma(x, w, sum) : wb_dot16(sum, x, w);
}

/* How the accumulators hold the sums: as the result's floats, as integers, or as whole numbers in floats. */
enum { WB_FLOAT_SUMS, WB_INTEGER_SUMS, WB_INTEGRAL_FLOAT_SUMS };

/* A rectangle of pixels whose sums lie in scratch memory, for the filters from `filter` on. */
typedef struct wb_block {
  const float *sums;
  int pixel_stride, row_stride;
  size_t pixel;
  int rows, columns, filter, filters;
} wb_block;

/* Writes `count` elements of the output, from `index` on. `activate` is the layer's, as a constant to be inlined. */
WB_INLINE void wb_epilogue_vector(const wb_conv *conv, const wb_operands *at, wb_vector sum, wb_vector scale,
                                  wb_vector bias, size_t index, int count, const int kind, const int residual,
                                  const int output, const wb_activation activate) {
  if (kind != WB_FLOAT_SUMS) sum = wb_fma(kind == WB_INTEGER_SUMS ? wb_to_float(sum) : sum, scale, bias);
  if (residual == WB_FLOAT) sum = wb_add(sum, wb_load_n((const float *)at->residual + index, count));
  if (residual == WB_QUANTIZED) {
    const wb_vector quantized = wb_load_bytes_n((const uint8_t *)at->residual + index, count);
    const wb_vector centred = wb_sub32(quantized, wb_splat32(conv->residual.zero_point));
    sum = wb_fma(wb_to_float(centred), wb_splat(conv->residual.scale), sum);
  }
  if (activate) sum = activate(wb_clamp(sum, conv->low, conv->high));
  if (output == WB_FLOAT) {
    wb_store_n((float *)at->y + index, activate ? sum : wb_clamp(sum, conv->low, conv->high), count);
  } else {
    /* Rounding keeps the order of numbers, so one clamp serves the activation and the range of a byte. */
    const float inverse = 1.0f / conv->output.scale, least = (float)-conv->output.zero_point, most = least + 255.0f;
    const float low = activate ? least : conv->low * inverse, high = activate ? most : conv->high * inverse;
    sum = wb_clamp(wb_mul(sum, wb_splat(inverse)), low < least ? least : WB_MIN(low, most),
                   high < least ? least : WB_MIN(high, most));
    sum = wb_add32(wb_to_integer(sum), wb_splat32(conv->output.zero_point));
    wb_store_bytes_n((uint8_t *)at->y + index, sum, count);
  }
}

WB_INLINE void wb_epilogue_lanes(const wb_conv *conv, const wb_operands *at, const wb_block *block, int first,
                                 int count, const int kind, const int residual, const int output,
                                 const wb_activation activate) {
  const size_t filters = (size_t)conv->geometry.filters;
  const int filter = block->filter + first;
  const wb_vector scale = kind == WB_FLOAT_SUMS ? wb_zero() : wb_load(at->scale + filter);
  const wb_vector bias = kind == WB_FLOAT_SUMS ? wb_zero() : wb_load(at->bias + filter);
  for (int row = 0; row < block->rows; ++row) {
    const float *sums = block->sums + row * block->row_stride + first;
    const size_t start = (block->pixel + (size_t)row * (size_t)conv->geometry.out_width) * filters + (size_t)filter;
    for (int column = 0; column < block->columns; ++column)
      wb_epilogue_vector(conv, at, wb_load(sums + (ptrdiff_t)column * block->pixel_stride), scale, bias,
                         start + (size_t)column * filters, count, kind, residual, output, activate);
  }
}

WB_INLINE void wb_epilogue(const wb_conv *given, const wb_operands *given_at, const wb_block *given_block,
                           const int kind, const int residual, const int output, const wb_activation activate) {
  /* The compiler knows that no store changes these copies, and keeps them in registers. */
  const wb_conv conv = *given;
  const wb_operands at = *given_at;
  const wb_block block = *given_block;
  int first = 0;
  for (; first + WB_LANES <= block.filters; first += WB_LANES)
    wb_epilogue_lanes(&conv, &at, &block, first, WB_LANES, kind, residual, output, activate);
  if (first < block.filters)
    wb_epilogue_lanes(&conv, &at, &block, first, block.filters - first, kind, residual, output, activate);
}

#endif
