/* Copying inputs into scratch memory, in the type that is multiplied: int16 has its zero point taken off. */
#ifndef WB_STAGING_H
#define WB_STAGING_H

#include "conv.h"

#ifndef WB_BYTE_FLIP
#define WB_BYTE_FLIP 0
#endif

/* Stages `count` elements of `x`, from number `first` on. */
WB_INLINE void wb_stage(char *to, const void *x, size_t first, size_t count, int zero, const int type) {
  const uint8_t *bytes = (const uint8_t *)x + first;
  size_t n = 0;
  if (type == WB_FP32) {
    memcpy(to, (const float *)x + first, 4 * count);
  } else if (type == WB_INT16) {
    for (; n + 2 * WB_LANES <= count; n += 2 * WB_LANES)
      wb_store(to + 2 * n, wb_sub16(wb_load_bytes16(bytes + n), wb_splat16(zero)));
    for (; n < count; ++n) {
      const int16_t centred = (int16_t)(bytes[n] - zero);
      memcpy(to + 2 * n, &centred, sizeof centred);
    }
  } else if (WB_BYTE_FLIP) {
    for (; n + 8 <= count; n += 8) {
      uint64_t word;
      memcpy(&word, bytes + n, sizeof word);
      word ^= UINT64_C(0x8080808080808080);
      memcpy(to + n, &word, sizeof word);
    }
    for (; n < count; ++n) ((uint8_t *)to)[n] = (uint8_t)(bytes[n] ^ WB_BYTE_FLIP);
  } else {
    memcpy(to, bytes, count);
  }
}

WB_INLINE void wb_stage_zeros(char *to, size_t count, int zero, const int type) {
  if (count) memset(to, type == WB_INT8 ? zero ^ WB_BYTE_FLIP : 0, count * (size_t)type);
}

#endif
