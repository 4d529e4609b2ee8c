/* An int8 convolution or dense layer. The patches of a tile of pixels are staged in the form that the core
   multiplies. Each block of filters then passes over them, and its sums are rescaled. A tile is staged before any of
   its outputs is written, so the output can follow close behind the input in the same memory. */
#ifndef WB_CONV_INT8_H
#define WB_CONV_INT8_H

/* The scratch memory holds the sums, and then the patches. Each group's weights and numbers are padded to four filters
   where the core takes them in vectors, which `padded_filters` counts. */
WB_INLINE void wb_conv_int8(const wb_int8_layer *layer, const void *x, const int8_t *weights, const int32_t *numbers,
                            void *y, void *scratch, const int kind) {
  const wb_shape *s = &layer->shape;
  const int group_filters = s->filters / s->groups, size = kind == WB_FLOATS ? 4 : 1;
  const int padded_filters = WB_CEIL_DIV(group_filters, WB_FILTER_MULTIPLE) * WB_FILTER_MULTIPLE;
  const int numbers_each = kind == WB_FLOATS ? 3 : 2;
  int left = s->batch * s->out_height * s->out_width;
  int32_t *const sums = (int32_t *)scratch;
  char *const patches = (char *)(sums + WB_BLOCK_FILTERS * (left < WB_TILE_PIXELS ? 1 : WB_TILE_PIXELS));
  char *out = (char *)y;
  wb_position next = wb_first_position(s, x);
  while (left) {
    const int pixels = left < WB_TILE_PIXELS ? 1 : WB_TILE_PIXELS;
    const wb_position first = next;
    for (int group = 0; group < s->groups; ++group) {
      if (group) next = first;
      if (layer->is_dense) next.image = wb_stage_dense(layer, next.image, patches, pixels);
      else
        for (int pixel = 0; pixel < pixels; ++pixel) {
          wb_stage(layer, &next, group, patches, pixel, pixels);
          wb_advance(s, &next, 1);
        }
      for (int done = 0; done < group_filters; done += WB_BLOCK_FILTERS) {
        const int filters = WB_MIN(WB_BLOCK_FILTERS, group_filters - done), filter = group * padded_filters + done;
        const int32_t *const own = numbers + filter * numbers_each;
        char *const to = out + (group * group_filters + done) * size;
        (pixels == 1 ? wb_multiply_pixel : wb_multiply_tile)(patches, weights + filter * layer->depth, sums,
                                                             layer->depth, filters);
        if (kind != WB_FLOATS) wb_requantize_block(layer, sums, own, (uint8_t *)to, pixels, filters, kind);
        else
          for (int pixel = 0; pixel < pixels; ++pixel)
            for (int n = 0; n < filters; ++n)
              ((float *)(void *)to)[pixel * s->filters + n] = wb_dequantize(wb_sum_of(sums, pixels, pixel, n), own + 3 * n);
      }
    }
    left -= pixels;
    out += pixels * s->filters * size;
  }
}

#define WB_CONV_INT8(name, kind)                                                                                  \
  WB_FUNCTION void name(const wb_int8_layer *layer, const void *x, const int8_t *weights, const int32_t *numbers, \
                        void *y, void *scratch) {                                                                 \
    wb_conv_int8(layer, x, weights, numbers, y, scratch, kind);                                                   \
  }
WB_CONV_INT8(wb_conv_to_bytes, WB_BYTES)
WB_CONV_INT8(wb_conv_to_clamped_bytes, WB_CLAMPED_BYTES)
WB_CONV_INT8(wb_conv_to_floats, WB_FLOATS)

#endif
