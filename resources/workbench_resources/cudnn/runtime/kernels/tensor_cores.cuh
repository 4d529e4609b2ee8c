// The tensor cores of any GPU from compute capability 7.5 on, and their tiles in shared memory, which is
// addressed by 32-bit offsets, and moved in pieces of 16 bytes.
#pragma once

#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

namespace wb {

__device__ inline uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Where a piece lies in a tile whose rows have `Pieces` of them, swizzled against bank conflicts.
template <int Pieces>
__device__ uint32_t piece_at(uint32_t tile, int row, int piece) {
  return tile + (row * Pieces + (piece ^ (Pieces < 8 ? row / 2 % 4 : row % 8))) * 16;
}

// Copies 16 bytes to shared memory, or zeros without reading `from`. From compute capability 8.0 on it does
// so in the background.
template <bool ThroughL1 = false>
__device__ void start_copy(uint32_t to, const void* from, bool inside) {
#if __CUDA_ARCH__ >= 800
#define WB_COPY(cache)                                                            \
  asm volatile("{\n.reg .pred zeros;\nsetp.eq.u32 zeros, %2, 0;\ncp.async." cache \
               ".shared.global [%0], [%1], 16, zeros;\n}" ::"r"(to),              \
               "l"(from), "r"(uint32_t{inside})                                   \
               : "memory")
  if constexpr (ThroughL1) {
    WB_COPY("ca");
  } else {
    WB_COPY("cg");
  }
#undef WB_COPY
#else
  *static_cast<uint4*>(__cvta_shared_to_generic(to)) = inside ? *static_cast<const uint4*>(from) : uint4{};
#endif
}

__device__ inline void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int Pending>
__device__ void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
}

// Four 8x8 matrices. Each lane gives the address of one row.
template <bool Transposed = false>
__device__ void load_matrices(uint32_t (&pairs)[4], uint32_t row) {
#define WB_LOAD(form)                                                                     \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])           \
               : "r"(row)                                                                 \
               : "memory")
  if constexpr (Transposed) WB_LOAD(".trans");
  if constexpr (!Transposed) WB_LOAD("");
#undef WB_LOAD
}

// d += a * b, for 16 rows of 32 bytes by 8 columns.
template <class T>
__device__ void multiply(float (&d)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#if __CUDA_ARCH__ >= 800
#define WB_MULTIPLY(depth, type)                                             \
  asm("mma.sync.aligned.m16n8" depth ".row.col.f32." type "." type           \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                       \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (std::is_same_v<T, __half>) WB_MULTIPLY("k16", "f16");
  if constexpr (!std::is_same_v<T, __half> && sizeof(T) == 2) WB_MULTIPLY("k16", "bf16");
#if __CUDA_ARCH__ >= 890
  if constexpr (sizeof(T) == 1) WB_MULTIPLY("k32", "e4m3");
#endif
#undef WB_MULTIPLY
#else
  // These are fp16 instructions. bf16 fails its validation here, and is left to other kernels.
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half ? b1 : b0));
  }
#endif
}

// The same for unsigned activations and signed weights.
template <class T>
__device__ void multiply(int (&d)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    asm("mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+r"(d[i % 2 * 2]), "+r"(d[i % 2 * 2 + 1])
        : "r"(a[i]), "r"(i < 2 ? b0 : b1));
  }
#endif
}

}  // namespace wb
