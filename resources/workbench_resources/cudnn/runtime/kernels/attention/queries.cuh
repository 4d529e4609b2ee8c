// What the attention kernels share: the softmax and the results of one warp's 16 queries.
//
// The softmax runs along with the keys. When a larger score turns up, what has been summed so far is scaled down.
#pragma once

#include "kernels/bytes.cuh"
#include "kernels/tensor_cores.cuh"

namespace wb::attention {

constexpr float kLog2E = 1.4426950408889634f;

struct Arguments {
  Attention layer;
  Memory memory;
  const float* mask;
};

__device__ inline float power_of_2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// Heads of fewer than `Depth` columns are filled up with zeros. A lane has a part in two rows, 8 apart.
template <class T, int Depth>
class Queries {
 protected:
  static constexpr int kPieces = Depth / 8;

  __device__ explicit Queries(const Arguments& arguments)
      : layer_(arguments.layer), memory_(arguments.memory), mask_(arguments.mask) {}

  // `head` counts through the heads of the whole batch.
  __device__ void start(unsigned head, int first_query) {
    batch_ = head / layer_.heads, head_ = head % layer_.heads, first_query_ = first_query;
    first_mask_ = layer_.mask.start(layer_.mask_batch(batch_), head_);
#pragma unroll
    for (int i = 0; i < 4 * kPieces; ++i) results_[i / 4][i % 4] = 0;
    largest_[0] = largest_[1] = -FLT_MAX, totals_[0] = totals_[1] = 0;
  }

  __device__ static int lane() { return threadIdx.x % 32; }

  __device__ T* row_of(const Heads& x, int row) const {
    return reinterpret_cast<T*>(memory_.arena + x.offset) + x.start(batch_, head_) + row * x.next_row;
  }

  __device__ int query(int half) const {
    return ::min(first_query_ + lane() / 4 + 8 * half, layer_.queries - 1);
  }

  __device__ int mask_row(int query) const { return first_mask_ + query * layer_.mask.next_row; }

  // Brings the first 128 keys of its rows into the L1 cache, so that no step waits for them.
  __device__ void prefetch_mask() const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int key = lane() % 4 * 32;
      if (mask_ && key < layer_.keys)
        asm volatile("prefetch.global.L1 [%0];" ::"l"(mask_ + mask_row(query(half)) + key));
    }
  }

  // Turns scores into weights that are not yet divided by their total.
  template <int Keys, bool Ragged>
  __device__ void weigh(float (&scores)[Keys / 8][4], int first_key) {
    const bool is_masked = mask_ != nullptr;
    const float factor = (is_masked ? 1 : layer_.scale) * kLog2E;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const auto for_each = [&](const auto& action) {
#pragma unroll
        for (int i = 0; i < Keys / 4; ++i)
          action(scores[i / 2][2 * half + i % 2], first_key + lane() % 4 * 2 + i / 2 * 8 + i % 2);
      };
      if (is_masked) {
        const int row = mask_row(query(half));
#pragma unroll
        for (int block = 0; block < Keys / 16; ++block) {
          const int key = first_key + 16 * block;
          const auto four = load<4>(mask_, row + key + lane() % 4 * 4, !Ragged || key < layer_.keys);
#pragma unroll
          for (int i = 0; i < 4; ++i) {
            float& score = scores[2 * block + i / 2][2 * half + i % 2];
            score = fmaf(score, layer_.scale, four[i]);
          }
        }
      }
      float largest[] = {largest_[half]};
      for_each([&](float& score, int key) {
        if (Ragged && key >= layer_.keys) score = -INFINITY;
        largest[0] = fmaxf(largest[0], score);
      });
      largest[0] = fmaxf(largest[0], __shfl_xor_sync(0xffffffff, largest[0], 1));
      largest[0] = fmaxf(largest[0], __shfl_xor_sync(0xffffffff, largest[0], 2));
      const float fade = power_of_2((largest_[half] - largest[0]) * factor);
      largest_[half] = largest[0];
      totals_[half] *= fade;
      for_each(
          [&](float& score, int) { totals_[half] += score = power_of_2((score - largest[0]) * factor); });
#pragma unroll
      for (auto& result : results_) result[2 * half] *= fade, result[2 * half + 1] *= fade;
    }
  }

  // Those of 16 keys, as tensor cores take them.
  __device__ static void round_weights(uint32_t (&weights)[4], const float (*scores)[4]) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float* pair = scores[i / 2] + i % 2 * 2;
      weights[i] = bits_of(Two<T>::rounded(pair[0], pair[1]));
    }
  }

  // They pass through 16 rows of shared memory at `own`, so that global memory sees whole lines.
  __device__ void write_results(uint32_t own) {
    const int column = lane() % kPieces * 8;
    const bool has_gains = layer_.quantization.gains != kNone && column < layer_.depth;
    const auto gains =
        load<8>(memory_.weight<float>(layer_.quantization.gains), head_ * layer_.depth + column, has_gains);
    all_reduce<4, add<float>>(totals_);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float inverse = 1 / totals_[half];
      const uint32_t kept = layer_.zeroes_masked_rows && !(totals_[half] > 0) ? 0 : ~0u;
#pragma unroll
      for (int piece = 0; piece < kPieces; ++piece) {
        const float* pair = results_[piece] + 2 * half;
        void* to =
            __cvta_shared_to_generic(piece_at<kPieces>(own, lane() / 4 + 8 * half, piece) + lane() % 4 * 4);
        *static_cast<uint32_t*>(to) = bits_of(Two<T>::rounded(pair[0] * inverse, pair[1] * inverse)) & kept;
      }
    }
    __syncwarp();
#pragma unroll
    for (int pass = 0; pass < kPieces / 2; ++pass) {
      const int row = (32 * pass + lane()) / kPieces, piece = lane() % kPieces;
      if (first_query_ + row >= layer_.queries || piece * 8 >= layer_.depth) continue;
      const T* results = static_cast<const T*>(__cvta_shared_to_generic(piece_at<kPieces>(own, row, piece)));
      write_piece(load<8>(results, 0), gains, first_query_ + row, column);
    }
  }

  __device__ void write_piece(const Vector<T, 8>& results, const Vector<float, 8>& gains, int query,
                              int column) const {
    const auto [place, zero, type] = layer_.quantization;
    if (place == kNone) return copy_vector<Vector<T, 8>>(row_of(layer_.y, query) + column, &results);
    float scaled[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) scaled[i] = fmaf(results[i], gains[i], zero);
    const int index = layer_.y.start(batch_, head_) + query * layer_.y.next_row + column;
    type == Type::fp8 ? store_quantized(memory_.tensor<Fp8>(layer_.y.offset) + index, scaled)
                      : store_quantized(memory_.tensor<uint8_t>(layer_.y.offset) + index, scaled);
  }

  const Attention& layer_;
  const Memory& memory_;
  const float* const& mask_;
  int batch_, head_, first_query_, first_mask_;
  float results_[kPieces][4], largest_[2], totals_[2];
};

}  // namespace wb::attention
