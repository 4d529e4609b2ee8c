// Tiles in shared memory for the tensor cores of any GPU from compute capability 7.5 on. Shared memory is
// addressed by 32-bit offsets, and moved in pieces of 16 bytes.
#pragma once

#include <cstdint>

namespace wb {

// Where a piece lies in a tile whose rows have `Pieces` of them, swizzled against bank conflicts.
template <int Pieces>
__device__ uint32_t piece_at(uint32_t tile, int row, int piece) {
  return tile + (row * Pieces + (piece ^ (Pieces < 8 ? row / 2 % 4 : row % 8))) * 16;
}

// Copies 16 bytes to shared memory, or zeros. From compute capability 8.0 on it does so in the background.
__device__ inline void start_copy(uint32_t to, const void* from, bool inside) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(inside ? 16 : 0)
               : "memory");
#else
  *static_cast<uint4*>(__cvta_shared_to_generic(to)) = inside ? *static_cast<const uint4*>(from) : uint4{};
#endif
}

__device__ inline void end_group_of_copies() {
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
template <bool Transposed>
__device__ void load_matrices(uint32_t (&pairs)[4], uint32_t row) {
  if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(row)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(row)
                 : "memory");
  }
}

}  // namespace wb
