// The product of a recurrent layer's weights, which stay in registers, and its hidden states.
//
// A warp has `kUnits` units. Each product leaves the four sums of one unit and one sample with one lane. The
// states are rows of `kDepth` elements in shared memory, filled up with zeros.
#pragma once

#include "kernels/primitives.cuh"
#include "kernels/tensor_cores.cuh"

namespace wb::recurrent {

constexpr int kMostSamples = 8;

// The distance between two samples' states, padded against bank conflicts.
__host__ __device__ constexpr int row_bytes(int depth, int element_bytes) {
  return depth * element_bytes + 64;
}

// By tensor cores, in 16 bits: the 16 rows of an instruction are 4 units' gates, and its 8 columns samples.
// A lane takes 8 consecutive terms of both operands, since their order does not matter to a sum.
template <class T, int Depth>
class TensorProduct {
 public:
  using Element = T;
  enum : int {
    kDepth = Depth,
    kUnits = 4,
    kMostThreads = Depth > 128 ? 131072 / Depth : 1024,
    kIsTensor = 1
  };

  __device__ static int unit() { return lane() / 4 % 4; }
  __device__ static int sample() { return lane() % 4 * 2 + lane() / 16; }

  // `weights` are those of this lane's unit. Its four rows are `stride` long, of which `size` are read.
  __device__ TensorProduct(const T* weights, int stride, int size) {
#pragma unroll
    for (int i = 0; i < 2 * kChunks; ++i) {
      const int term = i / 2 * 32 + lane() % 4 * 8, gate = lane() / 16 * 2 + i % 2;
      const uint4 piece =
          term < size ? *reinterpret_cast<const uint4*>(weights + gate * stride + term) : uint4{};
      uint32_t (&first)[4] = weights_[i / 2 * 2], (&second)[4] = weights_[i / 2 * 2 + 1];
      first[i % 2] = piece.x, first[i % 2 + 2] = piece.y, second[i % 2] = piece.z,
                second[i % 2 + 2] = piece.w;
    }
  }

  // Where this lane starts to read the states. Columns with no sample repeat the last.
  __device__ static int first_byte(int samples) {
    return ::min(lane() / 4, samples - 1) * row_bytes(Depth, 2) + lane() % 4 * 16;
  }

  __device__ void add_to(float (&sums)[4], uint32_t states, int) const {
    // Several chains of instructions overlap their latencies.
    constexpr int kChains = Depth > 128 ? 4 : 2;
    float parts[kChains][4] = {};
    const uint4* row = static_cast<const uint4*>(__cvta_shared_to_generic(states));
#pragma unroll
    for (int chunk = 0; chunk < kChunks; ++chunk) {
      const uint4 state = row[4 * chunk];
      multiply<T>(parts[2 * chunk % kChains], weights_[2 * chunk], state.x, state.y);
      multiply<T>(parts[(2 * chunk + 1) % kChains], weights_[2 * chunk + 1], state.z, state.w);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (kChains > 2) parts[0][i] += parts[2][i], parts[1][i] += parts[3][i];
      parts[0][i] += parts[1][i];
    }
    // A lane has two gates of two samples, and the lane 16 further the other two gates. They swap a sample.
    const bool is_upper = lane() >= 16;
#pragma unroll
    for (int gate = 0; gate < 2; ++gate) {
      const float even = parts[0][2 * gate], odd = parts[0][2 * gate + 1];
      const float other = __shfl_xor_sync(0xffffffff, is_upper ? even : odd, 16);
      sums[gate] += is_upper ? other : even;
      sums[gate + 2] += is_upper ? odd : other;
    }
  }

 private:
  enum : int { kChunks = Depth / 32 };

  __device__ static int lane() { return threadIdx.x % 32; }

  uint32_t weights_[2 * kChunks][4];
};

// By fp32 multiplications: `Lanes` lanes share the terms of a unit, and take the samples in turn.
template <class T, int Depth, int Lanes>
class ScalarProduct {
 public:
  using Element = T;
  enum : int {
    kDepth = Depth,
    kUnits = 32 / Lanes,
    kMostThreads = Depth / Lanes > 16 ? 256 : 512,
    kIsTensor = 0
  };

  __device__ static int unit() { return threadIdx.x % 32 / Lanes; }
  __device__ static int sample() { return threadIdx.x % Lanes; }

  __device__ ScalarProduct(const T* weights, int stride, int size) {
#pragma unroll
    for (int i = 0; i < 4 * kChunks; ++i) {
      const auto four = load<4>(weights, i % 4 * stride + first_term(i / 4), first_term(i / 4) < size);
#pragma unroll
      for (int j = 0; j < 4; ++j) weights_[i / 4][i % 4][j] = four[j];
    }
  }

  __device__ static int first_byte(int) { return first_term(0) * sizeof(T); }

  __device__ void add_to(float (&sums)[4], uint32_t states, int samples) const {
#pragma unroll 1
    for (int each = 0; each < samples; ++each) {
      const T* row =
          static_cast<const T*>(__cvta_shared_to_generic(states + each * row_bytes(Depth, sizeof(T))));
      float parts[4] = {};
#pragma unroll
      for (int chunk = 0; chunk < kChunks; ++chunk) {
        const auto state = load<4>(row, chunk * Lanes * 4);
#pragma unroll
        for (int i = 0; i < 16; ++i)
          parts[i % 4] = fmaf(weights_[chunk][i % 4][i / 4], state[i / 4], parts[i % 4]);
      }
      all_reduce<Lanes, add<float>, true>(parts);
#pragma unroll
      for (int gate = 0; gate < 4; ++gate) sums[gate] += each == sample() ? parts[gate] : 0;
    }
  }

 private:
  enum : int { kChunks = Depth / Lanes / 4 };

  __device__ static int first_term(int chunk) { return (chunk * Lanes + threadIdx.x % Lanes) * 4; }

  float weights_[kChunks][4][4];
};

}  // namespace wb::recurrent
