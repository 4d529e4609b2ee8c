/* The Cortex-M4: the DSP instructions, which multiply two pairs of 16-bit numbers at once, and an FPU for floats.
   conv_int8.h, depthwise_int8.h and conv_float.h are built on what this header and cortex_m55.h each define. */
#ifndef WB_CORTEX_M4_H
#define WB_CORTEX_M4_H

#if !defined(__GNUC__) || !defined(__thumb2__) || !defined(__ARM_FEATURE_DSP) || defined(__ARM_BIG_ENDIAN)
#error "This network was generated for a Cortex-M4. Compile it with GCC or Clang, and -mcpu=cortex-m4 -mthumb."
#endif

#include "scalar.h"
#include "layer.h"

#define WB_TILE_PIXELS 4
#define WB_BLOCK_FILTERS 32
#define WB_FILTER_MULTIPLE 1
#define WB_PANEL_FILTERS 8

typedef uint32_t wb_any_word __attribute__((aligned(1), may_alias));
typedef uint32_t wb_word __attribute__((may_alias));

/* Bytes 0 and 2 of a word, or bytes 1 and 3, as two numbers of 16 bits. */
#define WB_UNPACK(name, instruction)                 \
  WB_INLINE uint32_t name(uint32_t word) {           \
    uint32_t pair;                                   \
    __asm__(instruction : "=r"(pair) : "r"(word));   \
    return pair;                                     \
  }
WB_UNPACK(wb_even, "uxtb16 %0, %1")
WB_UNPACK(wb_odd, "uxtb16 %0, %1, ror #8")
WB_UNPACK(wb_signed_even, "sxtb16 %0, %1")
WB_UNPACK(wb_signed_odd, "sxtb16 %0, %1, ror #8")

static inline char *wb_copy_bytes(char *to, const char *from, int count, int flip) {
  (void)flip; /* Widening does that. */
  for (; count >= 4; count -= 4, to += 4, from += 4) *(wb_any_word *)to = *(const wb_any_word *)from;
  if (count & 1) *to++ = *from++;
  if (count & 2) {
    *to++ = *from++;
    *to++ = *from;
  }
  return to;
}

/* It can write three bytes too many. */
static inline char *wb_fill_bytes(char *to, int value, int count) {
  char *const end = to + count;
  do *(wb_any_word *)to = (uint32_t)value * 0x01010101u;
  while ((to += 4) < end);
  return end;
}

/* A staged tile has 32 bytes for every four inputs: for each of its pixels, the even two and then the odd two. */
WB_INLINE char *wb_widen_by(char *to, const char *from, int count, int flip, const int stride) {
  const char *const end = from + count;
  do {
    const uint32_t word = *(const wb_any_word *)from ^ (uint32_t)flip * 0x01010101u;
    ((wb_word *)(void *)to)[0] = wb_even(word);
    ((wb_word *)(void *)to)[1] = wb_odd(word);
    to += stride;
  } while ((from += 4) < end);
  return to;
}

static inline char *wb_widen(char *to, const char *from, int count, int flip) {
  return wb_widen_by(to, from, count, flip, 8 * WB_TILE_PIXELS);
}

static inline char *wb_fill_wide(char *to, int value, int count) {
  do {
    ((wb_word *)(void *)to)[0] = ((wb_word *)(void *)to)[1] = (uint32_t)value * 0x00010001u;
    to += 8 * WB_TILE_PIXELS;
  } while (count -= 4);
  return to;
}

/* Puts a patch in its place among `pixels` others, which are a whole tile or one. `patches` has room for one more. */
WB_FUNCTION void wb_stage(const wb_int8_layer *layer, const wb_position *at, int group, char *patches, int pixel,
                          int pixels) {
  const wb_shape *s = &layer->shape;
  char *const bytes = patches + 2 * pixels * layer->depth;
  if (pixels > 1 && s->channels % (4 * s->groups) == 0) {
    wb_gather(s, at, group, patches + 8 * pixel, layer->zero ^ layer->flip, layer->flip, 1, wb_widen, wb_fill_wide);
    return;
  }
  wb_gather(s, at, group, bytes, layer->zero, 0, 1, wb_copy_bytes, wb_fill_bytes);
  wb_widen_by(patches + 8 * pixel, bytes, layer->depth, layer->flip, 8 * pixels);
}

/* The same for all `pixels` of a dense layer whose channels fill whole words. Gives the pixel that follows. */
WB_INLINE const char *wb_stage_dense(const wb_int8_layer *layer, const char *x, char *patches, int pixels) {
  const int depth = layer->depth, flip = layer->flip;
  for (int pixel = 0; pixel < pixels; ++pixel, x += depth) wb_widen_by(patches + 8 * pixel, x, depth, flip, 8 * pixels);
  return x;
}

/* The two inner loops need every register, so they are functions in assembly. The weights are [filter][input], and
   the sums [filter][pixel]. */
#define WB_ASSEMBLY static __attribute__((naked, noinline, unused))
#define WB_UNUSED __attribute__((unused))
#define WB_PRODUCT_PARAMETERS                                                                                \
  WB_UNUSED const char *patches, WB_UNUSED const int8_t *weights, WB_UNUSED int32_t *sums, WB_UNUSED int depth, \
      WB_UNUSED int filters

/* Four inputs of four pixels by one filter: 16 products in 13 instructions. */
#define WB_FOUR_INPUTS                                                     \
  "ldr r12, [r1], #4\n sxtb16 lr, r12, ror #8\n sxtb16 r12, r12\n"         \
  "ldmia r0!, {r8-r11}\n"                                                  \
  "smlad r4, r8, r12, r4\n smlad r4, r9, lr, r4\n"                         \
  "smlad r5, r10, r12, r5\n smlad r5, r11, lr, r5\n"                       \
  "ldmia r0!, {r8-r11}\n"                                                  \
  "smlad r6, r8, r12, r6\n smlad r6, r9, lr, r6\n"                         \
  "smlad r7, r10, r12, r7\n smlad r7, r11, lr, r7\n"

WB_ASSEMBLY void wb_multiply_tile(WB_PRODUCT_PARAMETERS) {
  __asm__(".syntax unified\n"
          "push {r0, r3, r4-r11, lr}\n"
          "ldr r4, [sp, #44]\n add r4, r2, r4, lsl #4\n push {r4}\n" /* The end of the sums. */
          "1: movs r4, #0\n movs r5, #0\n movs r6, #0\n movs r7, #0\n"
          "subs r3, #16\n bmi 3f\n"
          "2:" WB_FOUR_INPUTS WB_FOUR_INPUTS WB_FOUR_INPUTS WB_FOUR_INPUTS "subs r3, #16\n bpl 2b\n"
          "3: adds r3, #16\n beq 5f\n"
          "4:" WB_FOUR_INPUTS "subs r3, #4\n bne 4b\n"
          "5: stmia r2!, {r4-r7}\n"
          "ldr r4, [sp]\n ldrd r0, r3, [sp, #4]\n cmp r2, r4\n bne 1b\n"
          "add sp, #12\n pop {r4-r11, pc}\n");
}

/* Four inputs, which are in two registers, by the weights in another. */
#define WB_FOUR_WEIGHTS(even, odd, weights)                                    \
  "sxtb16 lr, " weights "\n sxtb16 " weights ", " weights ", ror #8\n"         \
  "smlad r12, " even ", lr, r12\n smlad r12, " odd ", " weights ", r12\n"

WB_ASSEMBLY void wb_multiply_pixel(WB_PRODUCT_PARAMETERS) {
  __asm__(".syntax unified\n"
          "push {r0, r3, r4-r11, lr}\n"
          "ldr r4, [sp, #44]\n add r4, r2, r4, lsl #2\n push {r4}\n"
          "1: mov r12, #0\n"
          "subs r3, #16\n bmi 3f\n"
          "2: ldmia r1!, {r4-r7}\n"
          "ldmia r0!, {r8-r11}\n" WB_FOUR_WEIGHTS("r8", "r9", "r4") WB_FOUR_WEIGHTS("r10", "r11", "r5")
          "ldmia r0!, {r8-r11}\n" WB_FOUR_WEIGHTS("r8", "r9", "r6") WB_FOUR_WEIGHTS("r10", "r11", "r7")
          "subs r3, #16\n bpl 2b\n"
          "3: adds r3, #16\n beq 5f\n"
          "4: ldr r4, [r1], #4\n ldmia r0!, {r8, r9}\n" WB_FOUR_WEIGHTS("r8", "r9", "r4") "subs r3, #4\n bne 4b\n"
          "5: str r12, [r2], #4\n"
          "ldr r4, [sp]\n ldrd r0, r3, [sp, #4]\n cmp r2, r4\n bne 1b\n"
          "add sp, #12\n pop {r4-r11, pc}\n");
}

WB_INLINE int32_t wb_sum_of(const int32_t *sums, int pixels, int pixel, int filter) {
  return sums[filter * pixels + pixel];
}

/* A copy of a layer's numbers, which no store can change, and which therefore stays in registers. */
typedef struct {
  uint32_t factor;
  int offset, shift, low, high;
} wb_rescaling;

WB_INLINE wb_rescaling wb_rescaling_of(const wb_int8_layer *layer) {
  wb_rescaling found = {1u << layer->gain, layer->offset, layer->shift, layer->low, layer->high};
  WB_OPAQUE(found.factor); /* A product and its sum are one instruction, and a shift and a sum are two. */
  return found;
}

WB_INLINE uint8_t wb_requantize(const wb_rescaling *r, int32_t sum, int32_t start, int32_t multiplier, const int kind) {
  int32_t value;
  __asm__("smmla %0, %1, %2, %3"
          : "=r"(value)
          : "r"((uint32_t)sum * r->factor + (uint32_t)start), "r"(multiplier), "r"(r->offset));
  value >>= r->shift;
  if (kind == WB_CLAMPED_BYTES) return (uint8_t)(value < r->low ? r->low : WB_MIN(value, r->high));
  __asm__("usat %0, #8, %0" : "+r"(value));
  return (uint8_t)value;
}

/* Writes a block of sums as bytes. `numbers` has each filter's start and multiplier. */
WB_INLINE void wb_requantize_block(const wb_int8_layer *layer, const int32_t *sums, const int32_t *numbers, uint8_t *y,
                                   int pixels, int filters, const int kind) {
  const wb_rescaling r = wb_rescaling_of(layer);
  const int pitch = layer->shape.filters;
  const uint8_t *const end = y + filters;
  if (pixels == 1) {
    for (; y != end; numbers += 2) *y++ = wb_requantize(&r, *sums++, numbers[0], numbers[1], kind);
    return;
  }
  for (; y != end; ++y, numbers += 2) {
    const int32_t start = numbers[0], multiplier = numbers[1];
    uint8_t *const lower = y + 2 * pitch;
    y[0] = wb_requantize(&r, *sums++, start, multiplier, kind);
    y[pitch] = wb_requantize(&r, *sums++, start, multiplier, kind);
    lower[0] = wb_requantize(&r, *sums++, start, multiplier, kind);
    lower[pitch] = wb_requantize(&r, *sums++, start, multiplier, kind);
  }
}

WB_INLINE void wb_depthwise_tap(int32_t *sums, uintptr_t x, const int8_t *weights) {
  const uint32_t inputs = *(const wb_any_word *)x, own = *(const wb_word *)(const void *)weights;
  __asm__("smlabb %0, %2, %3, %0\n smlatt %1, %2, %3, %1"
          : "+&r"(sums[0]), "+r"(sums[2])
          : "r"(wb_even(inputs)), "r"(wb_signed_even(own)));
  __asm__("smlabb %0, %2, %3, %0\n smlatt %1, %2, %3, %1"
          : "+&r"(sums[1]), "+r"(sums[3])
          : "r"(wb_odd(inputs)), "r"(wb_signed_odd(own)));
}

/* All channels of one pixel. The weights are [four channels][tap][channel]. */
WB_INLINE void wb_depthwise_pixel(const wb_int8_layer *layer, uintptr_t x, const uintptr_t *taps, const int8_t *weights,
                                  const int32_t *numbers, uint8_t *y, const int kind) {
  const int count = layer->depth, channels = layer->shape.channels;
  const uint8_t *const end = y + (channels & ~3);
  const wb_rescaling r = wb_rescaling_of(layer);
  for (; y != end; x += 4, y += 4, numbers += 8) {
    int32_t sums[4] = {0, 0, 0, 0};
    if (count == 9) {
      WB_UNROLL for (int tap = 0; tap < 9; ++tap) {
        wb_depthwise_tap(sums, x + taps[tap], weights + 4 * tap);
        __asm__ volatile("" ::: "memory"); /* Loads that start early would need more registers than there are. */
      }
      weights += 36;
    } else {
      for (const uintptr_t *tap = taps; tap != taps + count; ++tap, weights += 4) wb_depthwise_tap(sums, x + *tap, weights);
    }
    WB_UNROLL for (int n = 0; n < 4; ++n) y[n] = wb_requantize(&r, sums[n], numbers[2 * n], numbers[2 * n + 1], kind);
  }
  for (int n = 0; n < (channels & 3); ++n) {
    int32_t sum = 0;
    for (int tap = 0; tap < count; ++tap) sum += ((const uint8_t *)(x + taps[tap]))[n] * weights[4 * tap + n];
    y[n] = wb_requantize(&r, sum, numbers[2 * n], numbers[2 * n + 1], kind);
  }
}

/* Eight filters of floats. The weights are their biases, and then [input][filter]. Gives the weights that follow. */
WB_INLINE const float *wb_multiply_panel(const float *x, const float *weights, float *y, int depth) {
#ifdef __ARM_FP
#define WB_ONE_INPUT(x)                                                                                          \
  "vldmia %[weights]!, {s8-s15}\n"                                                                               \
  "vfma.f32 s0, s8, " x "\n vfma.f32 s1, s9, " x "\n vfma.f32 s2, s10, " x "\n vfma.f32 s3, s11, " x "\n"        \
  "vfma.f32 s4, s12, " x "\n vfma.f32 s5, s13, " x "\n vfma.f32 s6, s14, " x "\n vfma.f32 s7, s15, " x "\n"
  __asm__ volatile("vldmia %[weights]!, {s0-s7}\n"
                   "subs %[depth], %[depth], #4\n bmi 2f\n"
                   "1: vldmia %[x]!, {s16-s19}\n"
                   WB_ONE_INPUT("s16") WB_ONE_INPUT("s17") WB_ONE_INPUT("s18") WB_ONE_INPUT("s19")
                   "subs %[depth], %[depth], #4\n bpl 1b\n"
                   "2: adds %[depth], %[depth], #4\n beq 4f\n"
                   "3: vldmia %[x]!, {s16}\n" WB_ONE_INPUT("s16") "subs %[depth], %[depth], #1\n bne 3b\n"
                   "4: vstmia %[y], {s0-s7}\n"
                   : [x] "+&r"(x), [weights] "+&r"(weights), [depth] "+&r"(depth)
                   : [y] "r"(y)
                   : "d0", "d1", "d2", "d3", "d4", "d5", "d6", "d7", "d8", "d9", "cc", "memory");
  return weights;
#else
  for (int n = 0; n < 8; ++n) y[n] = *weights++;
  for (; depth; --depth, ++x)
    for (int n = 0; n < 8; ++n) y[n] += *x * *weights++;
  return weights;
#endif
}

WB_INLINE float wb_dot_floats(const float *x, const float *weights, float sum, int depth) {
  do sum = wb_fma(wb_load(x++), wb_load(weights++), wb_splat(sum)).f;
  while (--depth);
  return sum;
}

#endif
