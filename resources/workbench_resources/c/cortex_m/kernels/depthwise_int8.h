/* An int8 convolution of each channel with a kernel of its own. It reads the input where it lies, through a table of
   its taps, so that one loop serves the middle of the image and its padded border. */
#ifndef WB_DEPTHWISE_INT8_H
#define WB_DEPTHWISE_INT8_H

/* The scratch memory holds the taps, and then one pixel of padding. */
WB_INLINE void wb_depthwise_int8(const wb_int8_layer *given, const void *x, const int8_t *weights,
                                 const int32_t *numbers, uint8_t *y, void *scratch, const int kind) {
  const wb_int8_layer layer = *given; /* No store changes this copy. */
  const wb_shape *s = &layer.shape;
  uintptr_t *const taps = (uintptr_t *)scratch;
  char *const zeros = (char *)(taps + layer.depth);
  wb_position at = wb_first_position(s, x);
  int was_inside = 0;
  wb_fill_bytes(zeros, layer.zero, s->channels);
  for (int left = s->batch * s->out_height * s->out_width; left; --left, y += s->channels) {
    const uintptr_t corner = wb_update_taps(&given->shape, &at, zeros, taps, &was_inside, 1);
    wb_depthwise_pixel(&layer, corner, taps, weights, numbers, y, kind);
    wb_advance(s, &at, 1);
  }
}

#define WB_DEPTHWISE_INT8(name, kind)                                                                             \
  WB_FUNCTION void name(const wb_int8_layer *layer, const void *x, const int8_t *weights, const int32_t *numbers, \
                        void *y, void *scratch) {                                                                 \
    wb_depthwise_int8(layer, x, weights, numbers, (uint8_t *)y, scratch, kind);                                   \
  }
WB_DEPTHWISE_INT8(wb_depthwise_to_bytes, WB_BYTES)
WB_DEPTHWISE_INT8(wb_depthwise_to_clamped_bytes, WB_CLAMPED_BYTES)

#endif
