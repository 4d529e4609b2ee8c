// Attention in one kernel, on the tensor cores of any GPU from compute capability 7.5 on.
//
// A warp keeps 16 queries in registers, and the keys and values pass by it through shared memory. The softmax
// runs along: when a larger score turns up, what has been summed so far is scaled down.
#include <algorithm>

#include "core/plan.h"
#include "kernels/bytes.cuh"
#include "kernels/tensor_cores.cuh"

namespace wb {
namespace {

constexpr int kTileKeys = 64, kMostWarps = 8;
constexpr float kLog2E = 1.4426950408889634f;

struct Arguments {
  Attention layer;
  Memory memory;
  const float* mask;
};

__device__ float power_of_2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// Heads of fewer than `Depth` columns are filled up with zeros. A lane has a part in two rows, 8 apart.
template <class T, int Depth>
class Warp {
 public:
  static constexpr int kStages = Depth > 64 ? 2 : 4, kTileBytes = kTileKeys * Depth * 2;

  __device__ Warp(const Arguments& arguments, uint32_t shared)
      : layer_(arguments.layer), memory_(arguments.memory), mask_(arguments.mask), shared_(shared) {
    const int block_queries = blockDim.x / 2, blocks = (layer_.queries - 1) / block_queries + 1;
    first_query_ = blockIdx.x % blocks * block_queries + threadIdx.x / 32 * 16;
    head_ = blockIdx.x / blocks % layer_.heads, batch_ = blockIdx.x / blocks / layer_.heads;
    mask_batch_ = layer_.mask_batch(batch_);
  }

  __device__ void run() {
    await_inputs();
#pragma unroll 1
    for (int tile = 0; tile < kStages - 1; ++tile) load_tile(tile);
    load_queries();
#pragma unroll 1
    for (int tile = 0; tile * kTileKeys < layer_.keys; ++tile) {
      wait_for_copies<kStages - 2>();
      __syncthreads();
      load_tile(tile + kStages - 1);
      if (first_query_ >= layer_.queries) continue;
      const int end = ::min(layer_.keys, (tile + 1) * kTileKeys);
      int key = tile * kTileKeys;
      if constexpr (kKeys < kTileKeys) {
#pragma unroll 1
        for (; key + kKeys <= end; key += kKeys) attend<kKeys, false>(key);
      }
      if (kKeys == kTileKeys && end - key == kKeys) {
        attend<kKeys, false>(key);
      } else if (Depth == 32 && end - key > 16) {  // As for the 49 keys of Swin.
        attend<kKeys, true>(key);
      } else {
#pragma unroll 1
        for (; key < end; key += 16) attend<16, true>(key);
      }
    }
    __syncthreads();
    write_results();
  }

 private:
  static constexpr int kPieces = Depth / 8;
  // The keys of one step. Shallow heads are bound by memory, so they keep to few registers.
  static constexpr int kKeys = Depth == 32 ? 32 : kTileKeys;

  __device__ static int lane() { return threadIdx.x % 32; }

  __device__ uint32_t stage_of(int tile) const { return shared_ + tile % kStages * 2 * kTileBytes; }

  __device__ T* row_of(const Heads& x, int row) const {
    return reinterpret_cast<T*>(memory_.arena + x.offset) + x.start(batch_, head_) + row * x.next_row;
  }

  __device__ void load_tile(int tile) const {
    const int first = tile * kTileKeys, piece = threadIdx.x % kPieces;
    const int rows = ::min(kTileKeys, (layer_.keys + 15) / 16 * 16 - first);
    for (int row = threadIdx.x / kPieces; row < rows; row += blockDim.x / kPieces) {
      const bool inside = first + row < layer_.keys && piece * 8 < layer_.depth;
      const int key = inside ? first + row : 0, column = inside ? piece * 8 : 0;
      const uint32_t to = piece_at<kPieces>(stage_of(tile), row, piece);
      start_copy(to, row_of(layer_.k, key) + column, inside);
      start_copy(to + kTileBytes, row_of(layer_.v, key) + column, inside);
    }
    commit_copies();
  }

  __device__ int query(int half) const {
    return ::min(first_query_ + lane() / 4 + 8 * half, layer_.queries - 1);
  }

  __device__ void load_queries() {
#pragma unroll
    for (int i = 0; i < 2 * kPieces; ++i) {
      const T* pair = row_of(layer_.q, query(i % 2)) + i / 2 * 8 + lane() % 4 * 2;
      queries_[i / 4][i % 4] = i / 2 * 8 < layer_.depth ? *reinterpret_cast<const uint32_t*>(pair) : 0;
    }
  }

  template <int Keys, bool Ragged>
  __device__ void attend(int first_key) {
    const uint32_t tile = stage_of(first_key / kTileKeys) + first_key % kTileKeys * Depth * 2;
    float scores[Keys / 8][4] = {};
#pragma unroll
    for (int step = 0; step < Depth / 16; ++step) {
#pragma unroll
      for (int group = 0; group < Keys / 8; group += 2) {
        uint32_t k[4];
        load_matrices<false>(
            k, piece_at<kPieces>(tile, 8 * group + lane() / 16 * 8 + lane() % 8, 2 * step + lane() / 8 % 2));
        multiply<T>(scores[group], queries_[step], k[0], k[1]);
        multiply<T>(scores[group + 1], queries_[step], k[2], k[3]);
      }
    }
    weigh<Keys, Ragged>(scores, first_key);
#pragma unroll
    for (int group = 0; group < Keys / 8; group += 2) {
      uint32_t weights[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float* pair = scores[group + i / 2] + i % 2 * 2;
        weights[i] = bits_of(Two<T>::rounded(pair[0], pair[1]));
      }
#pragma unroll
      for (int piece = 0; piece < kPieces; piece += 2) {
        uint32_t v[4];
        load_matrices<true>(
            v, piece_at<kPieces>(tile + kTileBytes, 8 * group + lane() % 16, piece + lane() / 16));
        multiply<T>(results_[piece], weights, v[0], v[1]);
        multiply<T>(results_[piece + 1], weights, v[2], v[3]);
      }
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
        const int row = layer_.mask.start(mask_batch_, head_) + query(half) * layer_.mask.next_row;
#pragma unroll
        for (int block = 0; block < Keys / 16; ++block) {
          const auto four = load<4>(mask_, row + first_key + 16 * block + lane() % 4 * 4);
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

  // They pass through shared memory, so that global memory sees whole lines.
  __device__ void write_results() {
    const uint32_t own = shared_ + threadIdx.x / 32 * 16 * Depth * 2;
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
      write_piece(load<8>(results, 0), first_query_ + row, piece * 8);
    }
  }

  __device__ void write_piece(const Vector<T, 8>& results, int query, int column) const {
    const auto [gains, zero, type] = layer_.quantization;
    if (gains == kNone) return copy_vector<Vector<T, 8>>(row_of(layer_.y, query) + column, &results);
    const auto own = load<8>(memory_.weight<float>(gains), head_ * layer_.depth + column);
    float scaled[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) scaled[i] = fmaf(results[i], own[i], zero);
    const int index = layer_.y.start(batch_, head_) + query * layer_.y.next_row + column;
    type == Type::fp8 ? store_quantized(memory_.tensor<Fp8>(layer_.y.offset) + index, scaled)
                      : store_quantized(memory_.tensor<uint8_t>(layer_.y.offset) + index, scaled);
  }

  const Attention& layer_;
  const Memory& memory_;
  const float* const& mask_;
  const uint32_t shared_;
  int batch_, mask_batch_, head_, first_query_;
  uint32_t queries_[Depth / 16][4];
  float results_[kPieces][4] = {}, largest_[2] = {-FLT_MAX, -FLT_MAX}, totals_[2] = {};
};

template <class T, int Depth>
__global__ void __launch_bounds__(32 * kMostWarps, Depth > 64   ? 1
                                                   : Depth > 32 ? 2
                                                                : 3)
    attend(const __grid_constant__ Arguments arguments) {
  extern __shared__ __align__(128) char shared[];
  Warp<T, Depth>(arguments, shared_address(shared)).run();
}

class AttentionPlan : public PlanFor<Attention> {
 public:
  bool uses_tensor_cores() const override { return true; }

  AttentionPlan(const Attention& layer, int warps) : warps_(warps) {
    layer.type() == Type::fp16 ? choose<__half>(layer) : choose<__nv_bfloat16>(layer);
  }

 private:
  template <class T, int Depth = 32>
  void choose(const Attention& layer) {
    if constexpr (Depth < 128) {
      if (layer.depth > Depth) return choose<T, 2 * Depth>(layer);
    }
    kernel_ = reinterpret_cast<const void*>(attend<T, Depth>);
    using W = Warp<T, Depth>;
    allow_shared_memory(kernel_, W::kStages * 2 * W::kTileBytes);
    // Few keys leave stages unused, and their room to more blocks.
    shared_bytes_ = std::min(W::kStages, divide_up(layer.keys, kTileKeys)) * 2 * W::kTileBytes;
  }

  void run(const Attention& layer, Context& context) const override {
    const Arguments arguments{layer, context.memory, layer.mask_in(context.memory)};
    const int blocks = layer.batch * layer.heads * divide_up(layer.queries, 16 * warps_);
    launch(kernel_, {blocks, 32 * warps_, 1, size_t(shared_bytes_)}, context.stream(), &arguments);
    context.wrote_backwards = false;
  }

  const void* kernel_;
  int warps_, shared_bytes_;
};

std::vector<Candidate> candidates(const Operation& operation, Context&) {
  std::vector<Candidate> found;
  const auto* layer = operation.as<Attention>();
  if (!layer) return found;
  for (int warps = std::min(kMostWarps, divide_up(layer->queries, 16)); warps > 0; --warps) {
    found.push_back({"mma warps " + std::to_string(warps),
                     [layer, warps] { return std::make_shared<AttentionPlan>(*layer, warps); }});
  }
  return found;
}

}  // namespace

const Family kMmaAttention = {"mma", candidates, nullptr, false};

}  // namespace wb
