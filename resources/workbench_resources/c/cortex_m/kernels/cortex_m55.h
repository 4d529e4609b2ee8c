/* The Cortex-M55: Helium, whose vectors hold 16 bytes or 4 floats. cortex_m4.h says what each function does. */
#ifndef WB_CORTEX_M55_H
#define WB_CORTEX_M55_H

#if !defined(__GNUC__) || !defined(__ARM_FEATURE_MVE) || defined(__ARM_BIG_ENDIAN)
#error "This network was generated for a Cortex-M55. Compile it with GCC or Clang, and -mcpu=cortex-m55 -mfloat-abi=hard."
#endif

#include <arm_mve.h>

#include "scalar.h"
#include "layer.h"

#define WB_TILE_PIXELS 3
#define WB_BLOCK_FILTERS 64
#define WB_FILTER_MULTIPLE 4
#define WB_PANEL_FILTERS 16

/* Helium multiplies two signed numbers or two unsigned ones, so a patch has 128 taken off each input. */
static inline char *wb_copy_bytes(char *to, const char *from, int count, int flip) {
  char *place = to;
  __asm__ volatile("dlstp.8 lr, %[count]\n"
                   "1: vldrb.u8 q0, [%[from]], #16\n veor q0, q0, %q[flip]\n vstrb.8 q0, [%[to]], #16\n"
                   "letp lr, 1b\n"
                   : [to] "+&r"(place), [from] "+&r"(from)
                   : [count] "r"(count), [flip] "w"(vdupq_n_u8((uint8_t)flip))
                   : "q0", "lr", "memory");
  return to + count;
}

/* It can write 15 bytes too many. */
static inline char *wb_fill_bytes(char *to, int value, int count) {
  char *const end = to + count;
  do vstrbq_u8((uint8_t *)to, vdupq_n_u8((uint8_t)value));
  while ((to += 16) < end);
  return end;
}

/* The patches of a tile follow each other, `depth` bytes apart. */
WB_INLINE void wb_stage(const wb_int8_layer *layer, const wb_position *at, int group, char *patches, int pixel,
                        int pixels) {
  const int flip = layer->flip ^ 0x80;
  (void)pixels;
  wb_gather(&layer->shape, at, group, patches + pixel * layer->depth, layer->zero ^ flip, flip, 1, wb_copy_bytes,
            wb_fill_bytes);
}

WB_INLINE const char *wb_stage_dense(const wb_int8_layer *layer, const char *x, char *patches, int pixels) {
  const int channels = layer->shape.channels, depth = layer->depth, flip = layer->flip ^ 0x80;
  for (; pixels; --pixels, x += channels, patches += depth) wb_copy_bytes(patches, x, channels, flip);
  return x;
}

/* VMLADAV sums into the even registers alone, which no operand of inline assembly can ask for. The weights are
   [two filters][16 inputs][filter][input], and the sums [pixel][WB_BLOCK_FILTERS]. */
#define WB_ASSEMBLY static __attribute__((naked, noinline, unused))
#define WB_UNUSED __attribute__((unused))
#define WB_PRODUCT_PARAMETERS                                                                                \
  WB_UNUSED const char *patches, WB_UNUSED const int8_t *weights, WB_UNUSED int32_t *sums, WB_UNUSED int depth, \
      WB_UNUSED int filters

/* 16 inputs of three pixels by two filters: 96 products in 11 instructions. Loads and products alternate, so that
   their beats overlap. */
#define WB_SIXTEEN_INPUTS(multiply)                                                            \
  "vldrb.8 q0, [r1], #16\n vldrb.8 q2, [r3], #16\n " multiply " r0, q0, q2\n"                  \
  "vldrb.8 q1, [r1], #16\n " multiply " r2, q1, q2\n"                                          \
  "vldrb.8 q3, [r5], #16\n " multiply " r4, q0, q3\n " multiply " r6, q1, q3\n"                \
  "vldrb.8 q2, [r7], #16\n " multiply " r8, q0, q2\n " multiply " r10, q1, q2\n"

WB_ASSEMBLY void wb_multiply_tile(WB_PRODUCT_PARAMETERS) {
  __asm__(".syntax unified\n"
          "push {r4-r11, lr}\n"
          "ldr r11, [sp, #36]\n add r11, r2, r11, lsl #2\n" /* The end of the sums. */
          "mov r9, r2\n lsr r12, r3, #4\n add r5, r0, r3\n add r7, r5, r3\n mov r3, r0\n"
          "1:" WB_SIXTEEN_INPUTS("vmladav.s8")
          "sub lr, r12, #1\n wls lr, lr, 3f\n"
          "2:" WB_SIXTEEN_INPUTS("vmladava.s8") "le lr, 2b\n"
          "3: strd r4, r6, [r9, #256]\n strd r8, r10, [r9, #512]\n strd r0, r2, [r9], #8\n"
          "mov r7, r5\n mov r5, r3\n sub r3, r3, r12, lsl #4\n"
          "cmp r9, r11\n blo 1b\n"
          "pop {r4-r11, pc}\n");
}

WB_ASSEMBLY void wb_multiply_pixel(WB_PRODUCT_PARAMETERS) {
  __asm__(".syntax unified\n"
          "push {r4-r7, lr}\n"
          "ldr r5, [sp, #20]\n add r5, r2, r5, lsl #2\n lsrs r3, r3, #4\n"
          "1: movs r4, #0\n movs r6, #0\n mov r7, r0\n dls lr, r3\n"
          "2: vldrb.8 q2, [r7], #16\n vldrb.8 q0, [r1], #16\n vmladava.s8 r4, q0, q2\n"
          "vldrb.8 q1, [r1], #16\n vmladava.s8 r6, q1, q2\n le lr, 2b\n"
          "strd r4, r6, [r2], #8\n cmp r2, r5\n blo 1b\n"
          "pop {r4-r7, pc}\n");
}

WB_INLINE int32_t wb_sum_of(const int32_t *sums, int pixels, int pixel, int filter) {
  (void)pixels;
  return sums[pixel * WB_BLOCK_FILTERS + filter];
}

/* Before the clamp. `factor` is 2^gain. */
WB_INLINE int32x4_t wb_rescale(int32x4_t sums, int32x4_t start, int32x4_t multiplier, int factor, int offset,
                               int left_shift) {
  return vshlq_r_s32(vaddq_n_s32(vmulhq_s32(vmlaq_n_s32(start, sums, factor), multiplier), offset), left_shift);
}

/* `numbers` has the starts of four filters, and then their multipliers. */
WB_INLINE void wb_requantize_block(const wb_int8_layer *layer, const int32_t *sums, const int32_t *numbers, uint8_t *y,
                                   int pixels, int filters, const int kind) {
  const int pitch = layer->shape.filters, factor = 1 << layer->gain, offset = layer->offset, shift = -layer->shift;
  const int32x4_t low = vdupq_n_s32(layer->low), high = vdupq_n_s32(layer->high);
  (void)kind;
#define WB_REQUANTIZED(pixel)                                                                                      \
  vreinterpretq_u32_s32(vminq_s32(vmaxq_s32(wb_rescale(vldrwq_s32(sums + (pixel) * WB_BLOCK_FILTERS), vldrwq_s32(numbers), \
                                                       multiplier, factor, offset, shift), low), high))
  if (pixels == WB_TILE_PIXELS)
    for (; filters >= 4; filters -= 4, sums += 4, numbers += 8, y += 4) {
      const int32x4_t multiplier = vldrwq_s32(numbers + 4);
      WB_UNROLL for (int pixel = 0; pixel < WB_TILE_PIXELS; ++pixel) vstrbq_u32(y + pixel * pitch, WB_REQUANTIZED(pixel));
    }
  for (; filters > 0; filters -= 4, sums += 4, numbers += 8, y += 4) {
    const int32x4_t multiplier = vldrwq_s32(numbers + 4);
    for (int pixel = 0; pixel < pixels; ++pixel)
      vstrbq_p_u32(y + pixel * pitch, WB_REQUANTIZED(pixel), vctp32q((uint32_t)filters));
  }
#undef WB_REQUANTIZED
}

/* Eight channels of one pixel. `masked` stands before each access to the input or the output, and `access` ends its
   name. A product widens the even lanes or the odd ones, so `numbers` has those of the even channels first. */
#define WB_ONE_TAP(masked, access)                                                 \
  "ldr %[place], [%[tap]], #4\n add %[place], %[place], %[x]\n"                    \
  masked "vldrb" access ".u16 q2, [%[place]]\n vldrb.s16 q3, [%[weights]], #8\n"
#define WB_ADD_TAP(masked, access)                                                 \
  WB_ONE_TAP(masked, access)                                                       \
  "vmullb.s16 q4, q2, q3\n vadd.i32 q0, q0, q4\n vmullt.s16 q4, q2, q3\n vadd.i32 q1, q1, q4\n"
#define WB_MULTIPLY(sums)                                                          \
  "vldrw.32 q2, [%[numbers]], #16\n vmla.s32 q2, " sums ", %[place]\n"             \
  "vldrw.32 q3, [%[numbers]], #16\n vmulh.s32 " sums ", q2, q3\n"
/* The layer's numbers are loaded from `own`, since a compiler that optimizes for size has no registers for them. */
#define WB_EIGHT_CHANNELS(masked, access, other_taps)                                                         \
  __asm__ volatile(WB_ONE_TAP(masked, access) "vmullb.s16 q0, q2, q3\n vmullt.s16 q1, q2, q3\n" other_taps    \
                   "ldr %[place], [%[own]]\n" WB_MULTIPLY("q0") WB_MULTIPLY("q1")                             \
                   "ldrd %[place], %[tap], [%[own], #4]\n"                                                    \
                   "vadd.i32 q0, q0, %[place]\n vshl.s32 q0, %[tap]\n"                                        \
                   "vadd.i32 q1, q1, %[place]\n vshl.s32 q1, %[tap]\n"                                        \
                   "vqmovunb.s32 q0, q0\n vqmovunt.s32 q0, q1\n"                                              \
                   "vmax.u16 q0, q0, %q[low]\n vmin.u16 q0, q0, %q[high]\n"                                   \
                   masked "vstrb" access ".16 q0, [%[y]], #8\n"                                               \
                   : [place] "=&l"(place), [tap] "+&r"(tap), [weights] "+&l"(weights),                        \
                     [numbers] "+&r"(numbers), [y] "+&l"(y)                                                   \
                   : [x] "r"(x), [own] "r"(own), [low] "w"(low), [high] "w"(high)                             \
                   : "q0", "q1", "q2", "q3", "q4", "lr", "memory")
#define WB_FOUR_TAPS WB_ADD_TAP("", "") WB_ADD_TAP("", "") WB_ADD_TAP("", "") WB_ADD_TAP("", "")
#define WB_OTHER_TAPS(masked, access) \
  "ldr lr, [%[own], #12]\n wls lr, lr, 2f\n 1:" WB_ADD_TAP(masked, access) "le lr, 1b\n 2:"

/* The weights are [eight channels][tap][channel]. A load that widens takes only the low registers as its address. */
WB_INLINE void wb_depthwise_pixel(const wb_int8_layer *layer, uintptr_t x, const uintptr_t *taps, const int8_t *weights,
                                  const int32_t *numbers, uint8_t *y, const int kind) {
  const int own[] = {1 << layer->gain, layer->offset, -layer->shift, layer->depth - 1};
  const uint16x8_t low = vdupq_n_u16((uint16_t)layer->low), high = vdupq_n_u16((uint16_t)layer->high);
  const uintptr_t end = x + (uintptr_t)(layer->shape.channels & ~7);
  const uintptr_t *tap;
  uintptr_t place;
  (void)kind;
  if (layer->depth == 9)
    for (; tap = taps, x != end; x += 8) WB_EIGHT_CHANNELS("", "", WB_FOUR_TAPS WB_FOUR_TAPS);
  for (; tap = taps, x != end; x += 8) WB_EIGHT_CHANNELS("", "", WB_OTHER_TAPS("", ""));
  if (layer->shape.channels & 7) {
    __asm__ volatile("vctp.16 %0" : : "r"(layer->shape.channels & 7));
    WB_EIGHT_CHANNELS("vpst\n", "t", WB_OTHER_TAPS("vpst\n", "t"));
  }
}

/* Sixteen filters of floats. A core whose Helium has integers alone takes them one by one. */
WB_INLINE const float *wb_multiply_panel(const float *x, const float *weights, float *y, int depth) {
#if __ARM_FEATURE_MVE & 2
#define WB_FOUR_FILTERS(sums) "vldrw.32 q4, [%[weights]], #16\n vfma.f32 " sums ", q4, %[input]\n"
  uint32_t input;
  __asm__ volatile("vldrw.32 q0, [%[weights]], #16\n vldrw.32 q1, [%[weights]], #16\n"
                   "vldrw.32 q2, [%[weights]], #16\n vldrw.32 q3, [%[weights]], #16\n"
                   "dls lr, %[depth]\n"
                   "1: ldr %[input], [%[x]], #4\n"
                   WB_FOUR_FILTERS("q0") WB_FOUR_FILTERS("q1") WB_FOUR_FILTERS("q2") WB_FOUR_FILTERS("q3")
                   "le lr, 1b\n"
                   "vstrw.32 q0, [%[y]]\n vstrw.32 q1, [%[y], #16]\n vstrw.32 q2, [%[y], #32]\n vstrw.32 q3, [%[y], #48]\n"
                   : [x] "+&r"(x), [weights] "+&r"(weights), [input] "=&r"(input)
                   : [y] "r"(y), [depth] "r"(depth)
                   : "q0", "q1", "q2", "q3", "q4", "lr", "memory");
#else
  for (int n = 0; n < 16; ++n) y[n] = *weights++;
  for (; depth; --depth, ++x)
    for (int n = 0; n < 16; ++n) y[n] += *x * *weights++;
#endif
  return weights;
}

WB_INLINE float wb_dot_floats(const float *x, const float *weights, float sum, int depth) {
#if __ARM_FEATURE_MVE & 2
  float32x4_t sums = vdupq_n_f32(0.0f);
  __asm__("dlstp.32 lr, %[depth]\n"
          "1: vldrw.32 q0, [%[x]], #16\n vldrw.32 q1, [%[weights]], #16\n vfma.f32 %q[sums], q0, q1\n"
          "letp lr, 1b\n"
          : [x] "+&r"(x), [weights] "+&r"(weights), [sums] "+w"(sums)
          : [depth] "r"(depth)
          : "q0", "q1", "lr", "memory");
  return sum + ((sums[0] + sums[1]) + (sums[2] + sums[3]));
#else
  do sum += *x++ * *weights++;
  while (--depth);
  return sum;
#endif
}

#endif
