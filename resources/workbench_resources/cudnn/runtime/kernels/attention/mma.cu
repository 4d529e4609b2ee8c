// Attention in one kernel, on the tensor cores of any GPU from compute capability 7.5 on.
//
// A warp keeps 16 queries in registers, and the keys and values pass by it through shared memory.
#include <algorithm>

#include "core/plan.h"
#include "kernels/attention/queries.cuh"

namespace wb::attention {
namespace {

constexpr int kTileKeys = 64, kMostWarps = 8;

template <class T, int Depth>
class Warp : Queries<T, Depth> {
  using Base = Queries<T, Depth>;
  using Base::first_query_, Base::kPieces, Base::lane, Base::layer_, Base::query, Base::results_, Base::row_of;

 public:
  static constexpr int kStages = Depth > 64 ? 2 : 4, kTileBytes = kTileKeys * Depth * 2;

  __device__ Warp(const Arguments& arguments, uint32_t shared) : Base(arguments), shared_(shared) {}

  __device__ void run() {
    const int block_queries = blockDim.x / 2, blocks = (layer_.queries - 1) / block_queries + 1;
    this->start(blockIdx.x / blocks, blockIdx.x % blocks * block_queries + threadIdx.x / 32 * 16);
    await_inputs();
#pragma unroll 1
    for (int tile = 0; tile < kStages - 1; ++tile) load_tile(tile);
    load_queries();
    this->prefetch_mask();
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
    this->write_results(shared_ + threadIdx.x / 32 * 16 * Depth * 2);
  }

 private:
  // The keys of one step. Shallow heads are bound by memory, so they keep to few registers.
  static constexpr int kKeys = Depth == 32 ? 32 : kTileKeys;

  __device__ uint32_t stage_of(int tile) const { return shared_ + tile % kStages * 2 * kTileBytes; }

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
    this->template weigh<Keys, Ragged>(scores, first_key);
#pragma unroll
    for (int group = 0; group < Keys / 8; group += 2) {
      uint32_t weights[4];
      this->round_weights(weights, scores + group);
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

  const uint32_t shared_;
  uint32_t queries_[Depth / 16][4];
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
}  // namespace wb::attention

const wb::Family wb::kMmaAttention = {"mma", attention::candidates, nullptr, false};
