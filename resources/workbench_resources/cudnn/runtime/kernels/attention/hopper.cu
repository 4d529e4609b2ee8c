// Attention for compute capability 9.0, on heads of up to 64 columns.
//
// A group of four warps takes 64 queries, and the groups of a block share one head's keys and values. Blocks
// stay resident. One thread has the copy engine fill two rings, of queries and of keys with their values, so
// the next head loads while this one is computed. The sequences of vision and language encoders are so short
// that loading takes as long as computing.
#include <algorithm>

#include "kernels/attention/queries.cuh"
#include "kernels/hopper/tensor_maps.h"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "kernels/hopper/instructions.cuh"
#endif

namespace wb::attention {
namespace {

using namespace hopper;

// A tile is 64 queries, keys or values.
constexpr int kTile = 64, kRowBytes = 128, kTileBytes = kTile * kRowBytes, kQuerySlots = 2, kMostGroups = 4;

// With several groups, the thread that loads has a group of its own, which gives its registers to the others.
__host__ __device__ constexpr int threads_of(int groups) { return 128 * groups + (groups > 1 ? 128 : 32); }
__host__ __device__ constexpr int resident_of(int groups) { return groups > 1 ? kMostGroups / groups : 3; }

// A task is the queries of one block, from one head.
struct Work {
  CUtensorMap q, k, v;
  Arguments arguments;
  Divisor tasks_of_a_head;
  int tasks, key_slots;
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

template <class T, int Groups>
class Worker : Queries<T, kTile> {
  using Base = Queries<T, kTile>;
  using Base::first_query_, Base::lane, Base::layer_, Base::results_;

 public:
  __device__ Worker(const Work& work, uint32_t shared) : Base(work.arguments), work_(work) {
    const uint32_t keys = shared + kQuerySlots * Groups * kTileBytes;
    const Barrier barriers{keys + work.key_slots * 2 * kTileBytes};
    queries_ = {shared, Groups * kTileBytes, kQuerySlots, barriers};
    keys_ = {keys, 2 * kTileBytes, work.key_slots, barriers[2 * kQuerySlots]};
  }

  __device__ void run() {
    // The shuffle tells the compiler that this is the same in all lanes.
    const int warp = __shfl_sync(0xffffffff, threadIdx.x / 32, 0);
    if (warp == 0) {
      queries_.init(lane(), 4 * Groups), keys_.init(lane(), 4 * Groups);
      if (lane() == 0) prefetch(work_.q), prefetch(work_.k), prefetch(work_.v);
      publish_barriers();
    }
    __syncthreads();
    await_inputs();
    if (warp < 4 * Groups) {
      if constexpr (Groups > 1) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Groups > 2 ? 112 : 104));
      compute(warp);
    } else {
      if constexpr (Groups > 1) asm volatile("setmaxnreg.dec.sync.aligned.u32 32;");
      if (warp == 4 * Groups && elect()) load();
    }
  }

 private:
  __device__ int first_query(int task) const { return task % work_.tasks_of_a_head * Groups * kTile; }

  __device__ void load() {
#pragma unroll 1
    for (int task = blockIdx.x; task < work_.tasks; task += gridDim.x, queries_.advance()) {
      const int head = task / work_.tasks_of_a_head % layer_.heads;
      const int batch = task / work_.tasks_of_a_head / layer_.heads;
      queries_.claim();
      load_box(queries_.data(), work_.q, queries_.full(), 0, first_query(task), head, batch);
#pragma unroll 1
      for (int key = 0; key < layer_.keys; key += kTile, keys_.advance()) {
        keys_.claim();
        load_box(keys_.data(), work_.k, keys_.full(), 0, key, head, batch);
        load_box(keys_.data() + kTileBytes, work_.v, keys_.full(), 0, key, head, batch);
      }
    }
  }

  __device__ void compute(int warp) {
    const bool leader = elect();
#pragma unroll 1
    for (int task = blockIdx.x; task < work_.tasks; task += gridDim.x, queries_.advance()) {
      this->start(task / work_.tasks_of_a_head, first_query(task) + 16 * warp);
      this->prefetch_mask();
      queries_.full().wait(queries_.phase);
      const uint32_t queries = queries_.data() + warp / 4 * kTileBytes;
      int key = 0;
#pragma unroll 1
      for (; key + kTile <= layer_.keys; key += kTile) attend<kTile, false>(queries, key, leader);
      if (layer_.keys - key > 16) {
        attend<kTile, true>(queries, key, leader);
      } else if (key < layer_.keys) {
        attend<16, true>(queries, key, leader);
      }
      // The warp's own queries make room for its results.
      this->write_results(queries + warp % 4 * 16 * kRowBytes);
      release_to_engines();
      __syncwarp();
      if (leader) queries_.empty().arrive();
    }
  }

  template <int Count>
  __device__ static void pin_all(float (&sums)[Count][4]) {
#pragma unroll
    for (int i = 0; i < 4 * Count; ++i) pin(sums[i / 4][i % 4]);
  }

  template <int Keys, bool Ragged>
  __device__ void attend(uint32_t queries, int first_key, bool leader) {
    const uint64_t q = matrix_at<kRowBytes>(queries), k = matrix_at<kRowBytes>(keys_.data());
    const uint64_t v = matrix_at<kRowBytes>(keys_.data() + kTileBytes);
    float scores[Keys / 8][4];
#pragma unroll
    for (int i = 0; i < Keys / 2; ++i) asm volatile("" : "=f"(scores[i / 4][i % 4]));
    keys_.full().wait(keys_.phase);
    begin_products();
    multiply_scores<T, Keys, false>(scores[0], q, k);
#pragma unroll
    for (int piece = 2; piece < kRowBytes / 16; piece += 2) {
      multiply_scores<T, Keys, true>(scores[0], q + piece, k + piece);
    }
    commit_products();
    wait_for_products<0>();
    pin_all(scores);
    if (first_query_ < layer_.queries) this->template weigh<Keys, Ragged>(scores, first_key);
    uint32_t weights[Keys / 16][4];
#pragma unroll
    for (int i = 0; i < Keys / 16; ++i) this->round_weights(weights[i], scores + 2 * i);
#pragma unroll
    for (int i = 0; i < Keys / 4; ++i) pin(weights[i / 4][i % 4]);
    pin_all(results_);
    begin_products();
#pragma unroll
    for (int i = 0; i < Keys / 16; ++i) multiply_values<T>(results_[0], weights[i], v + i * kRowBytes);
    commit_products();
    wait_for_products<0>();
    pin_all(results_);
    if (leader) keys_.empty().arrive();
    keys_.advance();
  }

  const Work& work_;
  Ring queries_, keys_;
};

#endif

// It is empty unless it is compiled for sm_90a.
template <class T, int Groups>
__global__ void __launch_bounds__(threads_of(Groups), resident_of(Groups))
    attend(const __grid_constant__ Work work) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(1024) char shared[];
  Worker<T, Groups>(work, shared_address(shared)).run();
#endif
}

class AttentionPlan : public PlanFor<Attention> {
 public:
  AttentionPlan(const Attention& layer, int groups, const cudaDeviceProp& device) : groups_(groups) {
    layer.type() == Type::fp16 ? choose<__half>() : choose<__nv_bfloat16>();
    const int resident = resident_of(groups), of_a_head = divide_up(layer.queries, groups * kTile);
    work_.tasks_of_a_head = Divisor::of(of_a_head), work_.tasks = layer.batch * layer.heads * of_a_head;
    // Some is left to the L1 cache, for the mask.
    constexpr int kRoom = 196 << 10, kBarrierBytes = 256;
    const int queries = kQuerySlots * groups * kTileBytes;
    work_.key_slots = std::clamp((kRoom / resident - queries) / (2 * kTileBytes), 2, 8);
    shape_ = {std::min(work_.tasks, resident * device.multiProcessorCount), threads_of(groups), 1,
              size_t(queries + work_.key_slots * 2 * kTileBytes + kBarrierBytes)};
    allow_shared_memory(kernel_, shape_.shared_size);
  }

  bool uses_tensor_cores() const override { return true; }

 private:
  template <class T>
  void choose() {
    kernel_ = reinterpret_cast<const void*>(groups_ == 1   ? attend<T, 1>
                                            : groups_ == 2 ? attend<T, 2>
                                                           : attend<T, kMostGroups>);
  }

  void run(const Attention& layer, Context& context) const override {
    Work work = work_;
    work.q = heads_map(layer, layer.q, layer.queries, groups_ * kTile, context.memory);
    work.k = heads_map(layer, layer.k, layer.keys, kTile, context.memory);
    work.v = heads_map(layer, layer.v, layer.keys, kTile, context.memory);
    work.arguments = {layer, context.memory, layer.mask_in(context.memory)};
    launch(kernel_, shape_, context.stream(), &work);
    context.wrote_backwards = false;
  }

  const int groups_;
  const void* kernel_;
  Work work_{};
  Launch shape_;
};

bool suits(const Attention& layer) {
  const auto is_broadcast = [&](const Heads& x, int rows) {
    return (layer.batch > 1 && !x.next_batch) || (layer.heads > 1 && !x.next_head) || (rows > 1 && !x.next_row);
  };
  return layer.depth <= kTile && !is_broadcast(layer.q, layer.queries) && !is_broadcast(layer.k, layer.keys) &&
         !is_broadcast(layer.v, layer.keys);
}

std::vector<Candidate> candidates(const Operation& operation, Context& context) {
  std::vector<Candidate> found;
  const auto* layer = operation.as<Attention>();
  if (!layer || !suits(*layer) || !has_hopper_kernels(context)) return found;
  for (int groups = 1; groups <= kMostGroups && groups / 2 * kTile < layer->queries; groups *= 2) {
    found.push_back({"hopper groups " + std::to_string(groups), [layer, groups, &context] {
                       return std::make_shared<AttentionPlan>(*layer, groups, context.device);
                     }});
  }
  return found;
}

}  // namespace
}  // namespace wb::attention

const wb::Family wb::kHopperAttention = {"hopper", attention::candidates, nullptr, false};
