// The stem for compute capability 9.0. A block's four warps multiply together, by weights in shared memory.
#include "kernels/stem/strip.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "kernels/hopper/instructions.cuh"
#endif

namespace wb::stem {
namespace {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

using namespace hopper;

class Weights {
 public:
  static constexpr int kFilters = kFilterBlock;

  // A step multiplies half of each of a row's taps. Its first piece has one word of each, and its second the
  // next, as the lanes hold the pixels.
  __device__ Weights(const uint4* all, int first_filter) {
    __shared__ __align__(1024) char shared[2 * kTileBytes];
    start_ = shared_address(shared);
#pragma unroll
    for (int pass = 0; pass < kFilters * kTaps / (32 * kWarps); ++pass) {
      const int line = pass * 32 * kWarps + threadIdx.x, row = line / kTaps, r = line % kTaps;
      const auto words = load<4 * kTaps>(reinterpret_cast<const uint32_t*>(all), (first_filter * kTaps + line) * 16);
#pragma unroll
      for (int word = 0; word < 4; ++word) {
        const uint32_t* own = words.lanes + word;
        const uint32_t to = piece_at<8>(start_ + r / 2 * kTileBytes, row, r % 2 * 4 + word);
        *static_cast<uint4*>(__cvta_shared_to_generic(to)) = {own[0], own[4], own[8], own[12]};
      }
    }
    release_to_engines();
    __syncthreads();
  }

  template <int Count>
  __device__ void multiply(int (&sums)[Count][kFilters / 8][4], Row* rows) const {
    const auto pin_all = [&] {
#pragma unroll
      for (int i = 0; i < 32 * Count; ++i) pin(sums[i / 32][i % 32 / 4][i % 4]);
#pragma unroll
      for (int i = 0; i < 8 * (Count + kTaps - 1); ++i) pin(rows[i / 8].halves[i % 8 / 4][i % 4]);
    };
    pin_all();
    begin_products();
#pragma unroll
    for (int step = 0; step < 2 * kTaps; ++step) {
      const uint64_t b = matrix_at<128>(start_ + step / 4 * kTileBytes) + step % 4 * 2;
#pragma unroll
      for (int i = 0; i < Count; ++i) multiply_bytes(sums[i][0], rows[i + step / 2].halves[step % 2], b);
    }
    commit_products();
    wait_for_products<0>();
    pin_all();
  }

 private:
  static constexpr int kTileBytes = kFilters * 128;

  uint32_t start_;
};

#endif

// It is empty unless it is compiled for sm_90a.
__global__ void __launch_bounds__(32 * kWarps, 2) convolve_and_pool(const __grid_constant__ Arguments arguments) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  Strip<Weights>(arguments).run();
#endif
}

std::vector<Candidate> candidates(const Operation& operation, Context& context) {
  if (!has_hopper_kernels(context)) return {};
  return candidates_of(operation, "hopper", convolve_and_pool, kFilterBlock);
}

}  // namespace
}  // namespace wb::stem

const wb::Family wb::kHopperStem = {"hopper", stem::candidates, nullptr, false};
