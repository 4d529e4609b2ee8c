/* The vectors of integer loops. wb_bytes are only moved and compared, and wb_words, which Helium alone has, are
   computed with. A load or a store touches `count` elements and no more. */
#ifndef WB_LANES_H
#define WB_LANES_H

#ifdef WB_CORTEX_M55_H

typedef uint8x16_t wb_bytes;
typedef int32x4_t wb_words;

WB_INLINE wb_bytes wb_bytes_splat(int value) { return vdupq_n_u8((uint8_t)value); }
WB_INLINE wb_bytes wb_bytes_max(wb_bytes a, wb_bytes b) { return vmaxq_u8(a, b); }
WB_INLINE wb_bytes wb_bytes_load_uint8(const uint8_t *p, const int count) {
  return count < 16 ? vldrbq_z_u8(p, vctp8q((uint32_t)count)) : vldrbq_u8(p);
}
WB_INLINE void wb_bytes_store_uint8(uint8_t *p, wb_bytes a, const int count) {
  if (count < 16) vstrbq_p_u8(p, a, vctp8q((uint32_t)count));
  else vstrbq_u8(p, a);
}

#define WB_SAME(vector) vector
#define WB_FIRST_WORDS(count) vctp32q((uint32_t)count)
/* `size` is the letter of the type in an instruction's name. The lanes of a look-up beyond `count` read nothing. */
#define WB_WORDS_OF(type, size, sign, offset, as_signed, as_own)                                            \
  WB_INLINE wb_words wb_words_load_##type(const type##_t *p, const int count) {                             \
    return as_signed(count < 4 ? vldr##size##q_z_##sign(p, WB_FIRST_WORDS(count)) : vldr##size##q_##sign(p)); \
  }                                                                                                         \
  WB_INLINE wb_words wb_words_look_up_##type(const type##_t *table, wb_words at, const int count) {         \
    const uint32x4_t places = vreinterpretq_u32_s32(at);                                                    \
    return as_signed(count < 4 ? vldr##size##q_gather_##offset##_z_##sign(table, places, WB_FIRST_WORDS(count)) \
                               : vldr##size##q_gather_##offset##_##sign(table, places));                    \
  }                                                                                                         \
  WB_INLINE void wb_words_store_##type(type##_t *p, wb_words a, const int count) {                          \
    if (count < 4) vstr##size##q_p_##sign(p, as_own(a), WB_FIRST_WORDS(count));                             \
    else vstr##size##q_##sign(p, as_own(a));                                                                \
  }
WB_WORDS_OF(uint8, b, u32, offset, vreinterpretq_s32_u32, vreinterpretq_u32_s32)
WB_WORDS_OF(int8, b, s32, offset, WB_SAME, WB_SAME)
WB_WORDS_OF(int16, h, s32, shifted_offset, WB_SAME, WB_SAME)
WB_WORDS_OF(int32, w, s32, shifted_offset, WB_SAME, WB_SAME)

/* A name that ends in _by takes a scalar last. */
#define wb_words_splat vdupq_n_s32
#define wb_words_add vaddq_s32
#define wb_words_add_by vaddq_n_s32
#define wb_words_sub vsubq_s32
#define wb_words_sub_by vsubq_n_s32
#define wb_words_mul vmulq_s32
#define wb_words_mul_by vmulq_n_s32
#define wb_words_max vmaxq_s32
#define wb_words_min vminq_s32
#define wb_words_neg vnegq_s32
#define wb_words_multiply_high vmulhq_s32
#define wb_words_shift_right_by(a, bits) vshlq_r_s32(a, -(bits))

#else

typedef uint32_t wb_bytes;

WB_INLINE wb_bytes wb_bytes_splat(int value) { return (uint32_t)value * 0x01010101u; }
/* a + (b - a), where each difference saturates at zero. */
WB_INLINE wb_bytes wb_bytes_max(wb_bytes a, wb_bytes b) {
  __asm__("uqsub8 %0, %0, %1" : "+r"(b) : "r"(a));
  return a + b;
}
WB_INLINE wb_bytes wb_bytes_load_uint8(const uint8_t *p, const int count) {
  if (count >= 4) return *(const wb_any_word *)p;
  return p[0] | (count > 1 ? (uint32_t)p[1] << 8 : 0) | (count > 2 ? (uint32_t)p[2] << 16 : 0);
}
WB_INLINE void wb_bytes_store_uint8(uint8_t *p, wb_bytes a, const int count) {
  if (count >= 4) *(wb_any_word *)p = a;
  else
    for (int n = 0; n < count; ++n) p[n] = (uint8_t)(a >> 8 * n);
}

#endif

#endif
