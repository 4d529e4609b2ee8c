// Small loops one after the other in one block or cluster, where a barrier costs less than a launch.
//
// Such loops mostly wait for memory. So all their weights are fetched at the start, and a result that only
// the chain reads stays in shared memory: each block computes a slice, and sends it to the others.
#pragma once

#include "kernels/cluster.cuh"
#include "kernels/loops.cuh"

namespace wb {

// Where a loop's result is in shared memory, or -1, and the bytes of it that each subgroup of threads computes.
template <int Offset, int Subgroup, int SubgroupBytes>
struct Result {
  static constexpr int offset = Offset, subgroup = Subgroup, subgroup_bytes = SubgroupBytes;
};

// Each block's part of a loop: whole warps, and whole messages of 16 bytes. The last blocks' can be shorter,
// or empty.
template <class Loop, unsigned Blocks>
struct Slice {
  using R = typename Loop::Result;
  enum : unsigned {
    kAllSubgroups = Loop::threads / R::subgroup,
    kAllMessages = (kAllSubgroups * R::subgroup_bytes + 15) / 16,
    kSubgroupsTogether =
        16 / R::subgroup_bytes > 32 / R::subgroup ? 16 / R::subgroup_bytes : 32 / R::subgroup,
    kSubgroups = ((kAllSubgroups - 1) / (kSubgroupsTogether * Blocks) + 1) * kSubgroupsTogether,
    kThreads = kSubgroups * R::subgroup,
    kMessages = kSubgroups * R::subgroup_bytes / 16,
  };
};

template <unsigned Blocks, unsigned Threads>
class Chain {
 public:
  __device__ Chain(char* shared, uint64_t* barriers)
      : shared_{shared, nullptr},
        address_(static_cast<uint32_t>(__cvta_generic_to_shared(shared))),
        barriers_{static_cast<uint32_t>(__cvta_generic_to_shared(barriers))},
        block_(blockIdx.x % Blocks),
        member_(threadIdx.x) {
    __builtin_assume(member_ < Threads);
  }

  template <class Places, class... Loops>
  __device__ void run(const Places& memory, Loops... loops) {
    unsigned number = 0;
    if constexpr (Blocks > 1) {
      if (member_ == Threads - 1) (expect<Loops>(number++), ...);
      asm volatile("fence.mbarrier_init.release.cluster;\nbarrier.cluster.arrive.relaxed;" ::: "memory");
    }
    await_inputs();
    (in_turn<Loops>(0, [&](unsigned thread) { loops.fetch(memory, thread); }), ...);
    if constexpr (Blocks > 1) asm volatile("barrier.cluster.wait;" ::: "memory");
    number = 0;
    ((compute(loops, memory), ++number < sizeof...(Loops) ? complete<Loops>(number - 1) : void()), ...);
  }

 private:
  // Calls `action` with the loop's thread that this one stands for in a turn, if there is one.
  template <class Loop, class Action>
  __device__ void in_turn(unsigned turn, const Action& action) const {
    using S = Slice<Loop, Blocks>;
    const unsigned own = turn * Threads + member_, thread = block_ * S::kThreads + own;
    const bool all_are_full = S::kThreads * Blocks == Loop::threads;
    if (own < S::kThreads && (all_are_full || thread < Loop::threads)) action(thread);
  }

  template <class Loop, class Places>
  __device__ void compute(Loop& loop, const Places& memory) const {
    constexpr unsigned kTurns = (Slice<Loop, Blocks>::kThreads - 1) / Threads + 1;
#pragma unroll 1
    for (unsigned turn = 0; turn < kTurns; ++turn) {
      in_turn<Loop>(turn, [&](unsigned thread) {
        if (turn > 0) loop.fetch(memory, thread);
        loop.run(memory, shared_, thread);
      });
    }
  }

  // Announces what the other blocks will send of the chain's `number`th loop.
  template <class Loop>
  __device__ void expect(unsigned number) const {
    using S = Slice<Loop, Blocks>;
    if (Loop::Result::offset < 0) return;
    const unsigned first = ::min(block_ * S::kMessages, unsigned{S::kAllMessages});
    const unsigned own = ::min(unsigned{S::kMessages}, S::kAllMessages - first);
    barriers_[number].init(1);
    barriers_[number].arrive_expecting(16 * (S::kAllMessages - own));
  }

  // Returns once this block can read all of the loop's result.
  template <class Loop>
  __device__ void complete([[maybe_unused]] unsigned number) const {
    if constexpr (Blocks == 1) {
      __syncthreads();
    } else if constexpr (Loop::Result::offset < 0) {
      asm volatile("barrier.cluster.arrive.release;\nbarrier.cluster.wait.acquire;" ::: "memory");
    } else {
      __syncthreads();
      send<Loop>(barriers_[number]);
      barriers_[number].wait_for_cluster(0);
    }
  }

  template <class Loop>
  __device__ void send(Barrier barrier) const {
    using S = Slice<Loop, Blocks>;
#pragma unroll 1
    for (unsigned first = 0; first < S::kMessages * Blocks; first += Threads) {
      const unsigned block = (first + member_) / S::kMessages;
      const unsigned message = block_ * S::kMessages + (first + member_) % S::kMessages;
      if (block >= Blocks || block == block_ || message >= S::kAllMessages) continue;
      send_to_block(address_ + Loop::Result::offset + 16 * message, barrier, block);
    }
  }

  const Memory shared_;
  const uint32_t address_;
  const Barrier barriers_;
  const unsigned block_, member_;
};

// Where the GPU allows no cluster of `Blocks`, the kernel is launched with `kPortableCluster` or with one.
// Before compute capability 9.0 there are no clusters.
template <int Blocks, int Threads, int SharedBytes, class Places, class... Loops>
__global__ void __launch_bounds__(Threads, 1) chain(const __grid_constant__ Places memory) {
  __shared__ __align__(16) char shared[SharedBytes];
  __shared__ uint64_t barriers[sizeof...(Loops)];
#if __CUDA_ARCH__ >= 900
  if constexpr (Blocks > 1) {
    if (gridDim.x == Blocks) return Chain<Blocks, Threads>(shared, barriers).run(memory, Loops{}...);
  }
  if constexpr (Blocks > kPortableCluster) {
    if (gridDim.x > 1) return Chain<kPortableCluster, Threads>(shared, barriers).run(memory, Loops{}...);
  }
#endif
  Chain<1, Threads>(shared, barriers).run(memory, Loops{}...);
}

}  // namespace wb
