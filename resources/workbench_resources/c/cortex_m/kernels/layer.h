/* A convolution or a dense layer as a microcontroller's kernels see it. Tensors are batch, height, width, channels.
   One copy of each kernel serves every shape, which keeps the code small. */
#ifndef WB_LAYER_H
#define WB_LAYER_H

typedef struct {
  int batch, height, width, channels, groups, filters, out_height, out_width;
  int kernel_height, kernel_width, stride_y, stride_x, dilation_y, dilation_x, top, left;
} wb_shape;

/* What an int8 kernel writes: bytes, bytes between two limits, or floats. */
enum { WB_BYTES, WB_CLAMPED_BYTES, WB_FLOATS };

/* With a start and a multiplier for each filter, a byte is

     clamp((high_word((sum * 2^gain + start) * multiplier) + offset) >> shift)

   and a float is (sum + start) * scale + bias, with the scale and the bias after the start. */
typedef struct {
  wb_shape shape;
  int depth; /* The products in one sum, with the padding of the weights. */
  int zero;  /* The input's zero point, as it lies in memory. */
  int flip;  /* 0x80 if the input is signed. */
  int is_dense; /* Whether each patch is just the next pixel of the input, and can be staged as it lies. */
  int gain, offset, shift, low, high;
} wb_int8_layer;

typedef struct {
  wb_shape shape;
  float low, high;
} wb_float_layer;

/* Where the window of the next output pixel starts. */
typedef struct {
  const char *image;
  int top, left, rows, columns;
} wb_position;

WB_INLINE wb_position wb_first_position(const wb_shape *s, const void *x) {
  const wb_position at = {(const char *)x, -s->top, -s->left, s->out_height, s->out_width};
  return at;
}

WB_INLINE void wb_advance(const wb_shape *s, wb_position *at, const int size) {
  at->left += s->stride_x;
  if (--at->columns) return;
  at->left = -s->left;
  at->columns = s->out_width;
  at->top += s->stride_y;
  if (--at->rows) return;
  at->top = -s->top;
  at->rows = s->out_height;
  at->image += s->height * s->width * s->channels * size;
}

WB_INLINE int wb_is_inside(const wb_shape *s, const wb_position *at) {
  return (at->top | at->left) >= 0 && at->top + (s->kernel_height - 1) * s->dilation_y < s->height &&
         at->left + (s->kernel_width - 1) * s->dilation_x < s->width;
}

/* It can lie before the image, and so is no pointer. */
WB_INLINE uintptr_t wb_corner(const wb_shape *s, const wb_position *at, const int size) {
  return (uintptr_t)at->image + (uintptr_t)((at->top * s->width + at->left) * s->channels * size);
}

/* These write `count` elements of a patch, and give the place of the next. */
typedef char *(*wb_copier)(char *to, const char *from, int count, int flip);
typedef char *(*wb_filler)(char *to, int value, int count);

/* im2col for one pixel and one group: its window's elements, in the order of a filter's weights. */
WB_INLINE void wb_gather(const wb_shape *s, const wb_position *at, int group, char *to, int zero, int flip,
                         const int size, const wb_copier copy, const wb_filler fill) {
  const int channels = s->channels, row_bytes = s->width * channels * size * s->dilation_y;
  uintptr_t row = wb_corner(s, at, size);
  int y = at->top, rows = s->kernel_height;
  if (s->groups == 1 && s->dilation_x == 1) { /* The taps of a row follow each other in memory. */
    const int run = s->kernel_width * channels;
    if (wb_is_inside(s, at)) {
      do {
        to = copy(to, (const char *)row, run, flip);
        row += (uintptr_t)row_bytes;
      } while (--rows);
    } else {
      const int before = at->left < 0 ? WB_MIN(-at->left * channels, run) : 0;
      const int inside = WB_MIN(run, (s->width - at->left) * channels) - before;
      for (row += (uintptr_t)(before * size); rows; --rows, y += s->dilation_y, row += (uintptr_t)row_bytes) {
        if ((unsigned)y >= (unsigned)s->height || inside <= 0) {
          to = fill(to, zero, run);
          continue;
        }
        if (before) to = fill(to, zero, before);
        to = copy(to, (const char *)row, inside, flip);
        if (before + inside < run) to = fill(to, zero, run - before - inside);
      }
    }
  } else {
    const int run = channels / s->groups;
    for (row += (uintptr_t)(group * run * size); rows; --rows, y += s->dilation_y, row += (uintptr_t)row_bytes)
      for (int x = 0; x < s->kernel_width * s->dilation_x; x += s->dilation_x)
        to = (unsigned)y < (unsigned)s->height && (unsigned)(at->left + x) < (unsigned)s->width
                 ? copy(to, (const char *)(row + (uintptr_t)(x * channels * size)), run, flip)
                 : fill(to, zero, run);
  }
}

/* For a depthwise layer: how far each tap lies from the window's corner. A tap in the padding lies at `zeros`. */
WB_FUNCTION void wb_find_taps(const wb_shape *s, int top, int left, int size, uintptr_t zeros, uintptr_t *taps) {
  const int width = s->width, across = s->dilation_x, step = across * s->channels * size;
  const int right = left + s->kernel_width * across;
  for (int y = 0; y < s->kernel_height * s->dilation_y; y += s->dilation_y) {
    const unsigned end = (unsigned)(top + y) < (unsigned)s->height ? (unsigned)width : 0;
    int distance = y * width * s->channels * size, x = left;
    do {
      *taps++ = (unsigned)x < end ? (uintptr_t)distance : zeros;
      distance += step;
    } while ((x += across) < right);
  }
}

/* The taps of a pixel. Those of the pixel before still hold if both windows lie inside the image. */
WB_INLINE uintptr_t wb_update_taps(const wb_shape *s, const wb_position *at, const void *zeros, uintptr_t *taps,
                                   int *was_inside, const int size) {
  const uintptr_t corner = wb_corner(s, at, size);
  const int is_inside = wb_is_inside(s, at);
  if (!(is_inside && *was_inside)) wb_find_taps(s, at->top, at->left, size, (uintptr_t)zeros - corner, taps);
  *was_inside = is_inside;
  return corner;
}

/* A sum as a float. `numbers` are its filter's start, scale and bias. */
WB_INLINE float wb_dequantize(int32_t sum, const int32_t *numbers) {
  const wb_vector whole = wb_to_float(wb_splat32((int32_t)((uint32_t)sum + (uint32_t)numbers[0])));
  return wb_fma(whole, wb_splat32(numbers[1]), wb_splat32(numbers[2])).f;
}

#endif
