// The instructions of compute capability 9.0a that the convolution kernels use. Shared memory is addressed by
// 32-bit offsets.
#pragma once

#include <cuda.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "kernels/cluster.cuh"
#include "kernels/tensor_cores.cuh"

namespace wb::hopper {

template <int Threads>
__device__ void sync_first() {
  asm volatile("bar.sync 1, %0;" ::"n"(Threads) : "memory");
}

// Slots that one thread fills and several warps read, and one user's place among them.
struct Ring {
  uint32_t start;
  int slot_bytes, slots;
  Barrier barriers;
  int slot = 0, phase = 0;

  __device__ uint32_t data() const { return start + slot * slot_bytes; }
  __device__ Barrier full() const { return barriers[2 * slot]; }
  __device__ Barrier empty() const { return barriers[2 * slot + 1]; }
  __device__ void advance() {
    if (++slot == slots) slot = 0, phase ^= 1;
  }
  __device__ void skip(int count) {
    slot += count;
    phase ^= slot / slots & 1, slot %= slots;
  }
  __device__ void init(int lane, int readers) const {
    if (lane < slots) barriers[2 * lane].init(1), barriers[2 * lane + 1].init(readers);
  }
  // Waits until the slot is free, and announces its bytes.
  __device__ void claim() const {
    empty().wait(phase ^ 1);
    full().arrive_expecting(slot_bytes);
  }
};

// Two groups of four warps meet at a barrier, if `is_needed`. Only one of them waits.
__device__ inline void wait_at(int barrier, bool is_needed) {
  asm volatile("{\n.reg .pred p;\nsetp.ne.u32 p, %1, 0;\n@p bar.sync %0, 256;\n}" ::"r"(barrier),
               "r"(uint32_t{is_needed})
               : "memory");
}
__device__ inline void arrive_at(int barrier, bool is_needed) {
  asm volatile("{\n.reg .pred p;\nsetp.ne.u32 p, %1, 0;\n@p bar.arrive %0, 256;\n}" ::"r"(barrier),
               "r"(uint32_t{is_needed})
               : "memory");
}

// True in one lane of a warp, and always the same one.
__device__ inline bool elect() {
  uint32_t chosen;
  asm volatile("{\n.reg .pred p;\nelect.sync _|p, 0xffffffff;\nselp.b32 %0, 1, 0, p;\n}" : "=r"(chosen));
  return chosen;
}

__device__ inline void prefetch(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

__device__ inline void prefetch(const void* address, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
}

__device__ inline void load_box(uint32_t to, const CUtensorMap& map, Barrier done, int column, int row) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4}], "
      "[%2];" ::"r"(to),
      "l"(&map), "r"(done.address), "r"(column), "r"(row)
      : "memory");
}

__device__ inline void load_box(uint32_t to, const CUtensorMap& map, Barrier done, int channel, int tap,
                                int filter) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5}], "
      "[%2];" ::"r"(to),
      "l"(&map), "r"(done.address), "r"(channel), "r"(tap), "r"(filter)
      : "memory");
}

__device__ inline void load_box(uint32_t to, const CUtensorMap& map, Barrier done, int column, int row,
                                int head, int batch) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5, "
      "%6}], [%2];" ::"r"(to),
      "l"(&map), "r"(done.address), "r"(column), "r"(row), "r"(head), "r"(batch)
      : "memory");
}

// Orders a thread's own accesses to shared memory before those that the copy engine or the tensor cores make later.
__device__ inline void release_to_engines() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// A box of weights into both blocks of a pair.
__device__ inline void load_box_for_pair(uint32_t to, const CUtensorMap& map, Barrier done, int channel,
                                         int tap, int filter) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
      "[%0], [%1, {%3, %4, %5}], [%2], %6;" ::"r"(to),
      "l"(&map), "r"(done.address), "r"(channel), "r"(tap), "r"(filter), "h"(uint16_t{3})
      : "memory");
}

// Loads one filter tap's input for a run of output pixels, whose first window has its corner at (h, w).
__device__ inline void load_patches(uint32_t to, const CUtensorMap& map, Barrier done, int channel, int w,
                                    int h, int image, uint16_t tap_w, uint16_t tap_h) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
      "l"(&map), "r"(done.address), "r"(channel), "r"(w), "r"(h), "r"(image), "h"(tap_w), "h"(tap_h)
      : "memory");
}

__device__ inline void store_matrices(uint32_t row, const uint32_t (&pairs)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row), "r"(pairs[0]),
               "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
               : "memory");
}

__device__ inline float2 load_shared_pair(uint32_t from) {
  float2 v;
  asm volatile("ld.shared.v2.f32 {%0, %1}, [%2];" : "=f"(v.x), "=f"(v.y) : "r"(from) : "memory");
  return v;
}

__device__ inline void store_shared(uint32_t to, float value) {
  asm volatile("st.shared.f32 [%0], %1;" ::"r"(to), "f"(value) : "memory");
}

// Describes swizzled rows of 128 or 64 bytes. The swizzle follows from the address alone, so a matrix can
// start at any row.
template <int RowBytes>
__device__ uint64_t matrix_at(uint32_t address) {
  constexpr uint64_t kEightRows = 8 * RowBytes >> 4, kSwizzle = RowBytes == 128 ? 1 : 2;
  return (address & 0x3ffff) >> 4 | uint64_t{1} << 16 | kEightRows << 32 | kSwizzle << 62;
}

__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int Pending>
__device__ void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// Keeps the compiler from moving uses of a sum across the instructions above, which do not name it.
__device__ inline void pin(float& sum) { asm volatile("" : "+f"(sum)::"memory"); }
__device__ inline void pin(uint32_t& operand) { asm volatile("" : "+r"(operand)::"memory"); }
__device__ inline void pin(int& sum) { asm volatile("" : "+r"(sum)::"memory"); }

#define WB_8_SUMS(c, i) \
  c(d[i]), c(d[i + 1]), c(d[i + 2]), c(d[i + 3]), c(d[i + 4]), c(d[i + 5]), c(d[i + 6]), c(d[i + 7])
#define WB_32_SUMS(c, i) WB_8_SUMS(c, i), WB_8_SUMS(c, i + 8), WB_8_SUMS(c, i + 16), WB_8_SUMS(c, i + 24)
#define WB_SUMS_64(c) WB_32_SUMS(c, 0)
#define WB_SUMS_128(c) WB_SUMS_64(c), WB_32_SUMS(c, 32)
#define WB_SUMS_192(c) WB_SUMS_128(c), WB_32_SUMS(c, 64)
#define WB_SUMS_256(c) WB_SUMS_192(c), WB_32_SUMS(c, 96)
#define WB_NAMES_64                                                        \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define WB_NAMES_128                                                                 \
  WB_NAMES_64                                                                        \
  ", "                                                                               \
  "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define WB_NAMES_192                                                                 \
  WB_NAMES_128                                                                       \
  ", "                                                                               \
  "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, " \
  "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define WB_NAMES_256                                                                             \
  WB_NAMES_192                                                                                   \
  ", "                                                                                           \
  "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, " \
  "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define WB_MULTIPLY(columns, operands, types, constraint, options)                                           \
  if constexpr (Columns == columns) {                                                                        \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns types " {" WB_NAMES_##columns "}, " operands   \
                                                                                            ", " options ";" \
                 : WB_SUMS_##columns(constraint)                                                             \
                 : "l"(a), "l"(b));                                                                          \
  }
#define WB_ANY_COLUMNS(...)                 \
  WB_MULTIPLY(64, "%32, %33", __VA_ARGS__)  \
  WB_MULTIPLY(128, "%64, %65", __VA_ARGS__) \
  WB_MULTIPLY(192, "%96, %97", __VA_ARGS__) \
  WB_MULTIPLY(256, "%128, %129", __VA_ARGS__)

// d += a * transpose(b), by four warps together: a has 64 rows and b has `Columns`, each of 32 bytes.
template <class Element, int Columns, class Sum>
__device__ void multiply(Sum* d, uint64_t a, uint64_t b) {
  if constexpr (std::is_same_v<Element, __half>) {
    WB_ANY_COLUMNS("k16.f32.f16.f16", "+f", "1, 1, 1, 0, 0")
  } else if constexpr (std::is_same_v<Element, __nv_bfloat16>) {
    WB_ANY_COLUMNS("k16.f32.bf16.bf16", "+f", "1, 1, 1, 0, 0")
  } else if constexpr (std::is_same_v<Sum, float>) {
    WB_ANY_COLUMNS("k32.f32.e4m3.e4m3", "+f", "1, 1, 1")
  } else {
    WB_ANY_COLUMNS("k32.s32.u8.s8", "+r", "1")
  }
}

#define WB_16_BITS(Element, multiply)                       \
  if constexpr (std::is_same_v<Element, __half>) {          \
    multiply("k16.f32.f16.f16");                            \
  } else {                                                  \
    multiply("k16.f32.bf16.bf16");                          \
  }

// As `multiply` in 16 bits, for 16 or 64 columns. Unless it `Adds`, d is overwritten.
template <class Element, int Columns, bool Adds>
__device__ void multiply_scores(float* d, uint64_t a, uint64_t b) {
#define WB_FEW(types)                                                                                          \
  asm volatile("wgmma.mma_async.sync.aligned.m64n16" types " {%0, %1, %2, %3, %4, %5, %6, %7}, %8, %9, %10, " \
               "1, 1, 0, 0;"                                                                                   \
               : WB_8_SUMS("+f", 0)                                                                            \
               : "l"(a), "l"(b), "n"(int{Adds}))
#define WB_MANY(types)                                                                                     \
  asm volatile("wgmma.mma_async.sync.aligned.m64n64" types " {" WB_NAMES_64 "}, %32, %33, %34, 1, 1, 0, 0;" \
               : WB_SUMS_64("+f")                                                                          \
               : "l"(a), "l"(b), "n"(int{Adds}))
  if constexpr (Columns == 16) {
    WB_16_BITS(Element, WB_FEW)
  } else {
    WB_16_BITS(Element, WB_MANY)
  }
}

// d += a * b in 16 bits, with a in registers. b has 16 rows of 64 columns.
template <class Element>
__device__ void multiply_values(float* d, const uint32_t (&a)[4], uint64_t b) {
#define WB_VALUES(types)                                                     \
  asm volatile("wgmma.mma_async.sync.aligned.m64n64" types " {" WB_NAMES_64  \
               "}, {%32, %33, %34, %35}, %36, 1, 1, 1, 1;"                   \
               : WB_SUMS_64("+f")                                            \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))
  WB_16_BITS(Element, WB_VALUES)
}

// As `multiply` in int8, for 64 columns, with a in registers.
__device__ inline void multiply_bytes(int* d, const uint32_t (&a)[4], uint64_t b) {
  asm volatile("wgmma.mma_async.sync.aligned.m64n64k32.s32.u8.s8 {" WB_NAMES_64 "}, {%32, %33, %34, %35}, %36, 1;"
               : WB_SUMS_64("+r")
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));
}

}  // namespace wb::hopper
