/* What every other header uses. All functions are static, so any number of networks link into one program. */
#ifndef WB_BASE_H
#define WB_BASE_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* WB_TARGET, which the instruction set's header defines, lets these functions use it with no compiler flag.
   A WB_INLINE function is a template: its `const` arguments are constants wherever it is called. */
#if defined(__GNUC__)
#define WB_INLINE static inline __attribute__((always_inline, unused)) WB_TARGET
#define WB_FUNCTION static __attribute__((noinline, unused)) WB_TARGET
#define WB_RESTRICT __restrict
#define WB_ALIGNED __attribute__((aligned(64)))
#define WB_PREFETCH(address) __builtin_prefetch((const void *)(address), 0, 2)
#define WB_PREFETCH_NEAR(address) __builtin_prefetch((const void *)(address), 0, 3)
/* The compiler forgets what it knows of the variable, and so derives no others from it that would need registers. */
#define WB_OPAQUE(variable) __asm__ volatile("" : "+r"(variable))
#else
#define WB_OPAQUE(variable) ((void)0)
#define WB_INLINE static inline
#define WB_FUNCTION static
#define WB_RESTRICT
#define WB_ALIGNED
#define WB_PREFETCH(address) ((void)(address))
#define WB_PREFETCH_NEAR(address) ((void)(address))
#endif

/* A network may well compare a tensor with itself. */
#if defined(__GNUC__)
#pragma GCC diagnostic ignored "-Wtautological-compare"
#endif

/* Unrolls a loop of a constant length, so that the arrays that it indexes become registers. */
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wpass-failed"
#define WB_UNROLL _Pragma("clang loop unroll(full)")
#elif defined(__GNUC__) && __GNUC__ >= 8
#define WB_UNROLL _Pragma("GCC unroll 32")
#else
#define WB_UNROLL
#endif

#define WB_MIN(a, b) ((a) < (b) ? (a) : (b))
#define WB_CEIL_DIV(number, divisor) (((number) + (divisor) - 1) / (divisor))
/* Where part `part` of `parts` begins, of `count` things. */
#define WB_PART_START(count, part, parts) ((int)((int64_t)(count) * (part) / (parts)))

#endif
