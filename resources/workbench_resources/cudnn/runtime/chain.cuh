// Small loops one after the other in one block or cluster, where a barrier costs less than a launch.
//
// Such loops mostly wait for memory. So all their weights are fetched at the start, and a result that only
// the chain reads stays in shared memory: each block computes a slice, and sends it to the others.
#pragma once

#include "loops.cuh"

namespace wb {

// Where a loop's result is in shared memory, or -1, and the bytes of it that each team of threads computes.
template <int Offset, int Team, int TeamBytes>
struct Result {
  static constexpr bool is_shared = Offset >= 0;
  static constexpr int offset = Offset, team = Team, team_bytes = TeamBytes;
};

// The number of blocks is a power of 2.
__device__ inline int log2_of_blocks() { return 31 - __clz(gridDim.x); }

// One block's part of a loop: whole messages of 16 bytes.
template <class Loop>
struct Slice {
  using R = typename Loop::Result;
  static constexpr unsigned kTeams = R::team_bytes < 16 ? 16 / R::team_bytes : 1;
  static constexpr unsigned kThreads = kTeams * R::team, kMessages = kTeams * R::team_bytes / 16;
  static constexpr unsigned kAllMessages = (Loop::threads / R::team * R::team_bytes + 15) / 16;

  const unsigned units;

  __device__ Slice() : units((((Loop::threads - 1) / kThreads) >> log2_of_blocks()) + 1) {}
  __device__ unsigned first_thread() const { return blockIdx.x * units * kThreads; }
  __device__ unsigned end_thread() const { return ::min(first_thread() + units * kThreads, Loop::threads); }
  __device__ unsigned first_message() const { return ::min(blockIdx.x * units * kMessages, kAllMessages); }
  __device__ unsigned messages() const { return ::min(units * kMessages, kAllMessages - first_message()); }
};

// What passes between the blocks of a cluster. With one block, none of it is needed.
class Exchange {
 public:
  __device__ Exchange(char* shared, uint64_t* barriers)
      : shared_(static_cast<uint32_t>(__cvta_generic_to_shared(shared))),
        barriers_(static_cast<uint32_t>(__cvta_generic_to_shared(barriers))) {}

  // Announces what the other blocks will send of the chain's `number`th loop.
  template <class Loop>
  __device__ void expect([[maybe_unused]] unsigned number) const {
#if __CUDA_ARCH__ >= 900
    if (!Loop::Result::is_shared || gridDim.x == 1 || threadIdx.x != 0) return;
    const unsigned bytes = 16 * (Slice<Loop>::kAllMessages - Slice<Loop>().messages());
    asm volatile(
        "mbarrier.init.shared::cta.b64 [%0], 1;\nmbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(
            barriers_ + 8 * number),
        "r"(bytes)
        : "memory");
#endif
  }

  __device__ void say_ready() const {
#if __CUDA_ARCH__ >= 900
    if (gridDim.x == 1) return;
    asm volatile("fence.mbarrier_init.release.cluster;\nbarrier.cluster.arrive.relaxed;" ::: "memory");
#endif
  }

  __device__ void wait_until_all_are_ready() const {
#if __CUDA_ARCH__ >= 900
    if (gridDim.x > 1) asm volatile("barrier.cluster.wait;" ::: "memory");
#endif
  }

  // Returns once this block can read all of the loop's result.
  template <class Loop>
  __device__ void complete([[maybe_unused]] unsigned number) const {
    __syncthreads();
#if __CUDA_ARCH__ >= 900
    if (gridDim.x == 1) return;
    if constexpr (Loop::Result::is_shared) {
      send<Loop>(barriers_ + 8 * number);
      asm volatile(
          "{\n.reg .pred done;\nagain:\n"
          "mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 done, [%0], 0;\n@!done bra again;\n}" ::"r"(barriers_ +
                                                                                                8 * number)
          : "memory");
    } else {
      asm volatile("barrier.cluster.arrive.release;\nbarrier.cluster.wait.acquire;" ::: "memory");
    }
#endif
  }

 private:
#if __CUDA_ARCH__ >= 900
  // Each warp serves one block at a time.
  template <class Loop>
  __device__ void send(uint32_t barrier) const {
    const Slice<Loop> slice;
#pragma unroll 1
    for (unsigned block = threadIdx.x / 32; block < gridDim.x; block += blockDim.x / 32) {
#pragma unroll 1
      for (unsigned i = threadIdx.x % 32; i < slice.messages() && block != blockIdx.x; i += 32) {
        asm volatile(
            "{\n.reg .b32 a, b, c, d, to, done;\nld.shared.v4.b32 {a, b, c, d}, [%0];\n"
            "mapa.shared::cluster.u32 to, %0, %2;\nmapa.shared::cluster.u32 done, %1, %2;\n"
            "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [to], {a, b, c, d}, [done];\n}" ::
                "r"(shared_ + Loop::Result::offset + 16 * (slice.first_message() + i)),
            "r"(barrier), "r"(block)
            : "memory");
      }
    }
  }
#endif

  const uint32_t shared_, barriers_;
};

template <class Loop, class Places>
__device__ void fetch_own(Loop& loop, const Places& memory) {
  const Slice<Loop> slice;
  if (slice.first_thread() + threadIdx.x < slice.end_thread()) loop.fetch(memory, slice.first_thread() + threadIdx.x);
}

template <class Loop, class Places>
__device__ void run_own(Loop& loop, const Places& memory, Memory shared) {
  const Slice<Loop> slice;
  unsigned thread = slice.first_thread() + threadIdx.x;
#pragma unroll 1
  while (thread < slice.end_thread()) {
    loop.run(memory, shared, thread);
    thread += blockDim.x;
    if (thread < slice.end_thread()) loop.fetch(memory, thread);
  }
}

template <class... Loops>
struct Registers : Loops... {};

template <int Threads, int SharedBytes, class Places, class... Loops>
__global__ void __launch_bounds__(Threads, 1) chain(const __grid_constant__ Places memory) {
  __shared__ __align__(16) char shared[SharedBytes];
  __shared__ uint64_t barriers[sizeof...(Loops)];
  const Exchange exchange(shared, barriers);
  Registers<Loops...> registers;
  await_inputs();
  (fetch_own<Loops>(registers, memory), ...);
  unsigned number = 0;
  (exchange.expect<Loops>(number++), ...);
  exchange.say_ready();
  number = 0;
  const auto run = [&](auto& loop) {
    run_own(loop, memory, {shared, nullptr});
    if (number == 0) exchange.wait_until_all_are_ready();
    if (number + 1 < sizeof...(Loops)) exchange.complete<std::decay_t<decltype(loop)>>(number);
    ++number;
  };
  (run(static_cast<Loops&>(registers)), ...);
}

}  // namespace wb
