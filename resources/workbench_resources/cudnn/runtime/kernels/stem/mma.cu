// The stem for any GPU. Each warp keeps the weights of 32 filters in its registers.
#include "kernels/stem/strip.cuh"

namespace wb::stem {
namespace {

class Weights {
 public:
  static constexpr int kFilters = 32;

  __device__ Weights(const uint4* all, int first_filter) {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < kFilters / 8; ++i) {
      const int row = row_of_filter(first_filter + lane / 8 * 8 + 2 * i + lane / 4 % 2);
#pragma unroll
      for (int r = 0; r < kTaps; ++r) taps_[r][i] = all[(row * kTaps + r) * kTaps + lane % 4];
    }
  }

  template <int Count>
  __device__ void multiply(int (&sums)[Count][kFilters / 8][4], const Row* rows) const {
#pragma unroll
    for (int step = 0; step < 2 * kTaps; ++step) {
#pragma unroll
      for (int i = 0; i < 4 * Count; ++i) {
        const uint4 tap = taps_[step / 2][i % 4];
        wb::multiply<uint8_t>(sums[i / 4][i % 4], rows[i / 4 + step / 2].halves[step % 2],
                              step % 2 ? tap.z : tap.x, step % 2 ? tap.w : tap.y);
      }
    }
  }

 private:
  uint4 taps_[kTaps][kFilters / 8];
};

__global__ void __launch_bounds__(32 * kWarps, 2) convolve_and_pool(const __grid_constant__ Arguments arguments) {
  Strip<Weights>(arguments).run();
}

std::vector<Candidate> candidates(const Operation& operation, Context&) {
  return candidates_of(operation, "mma", convolve_and_pool, Weights::kFilters);
}

}  // namespace
}  // namespace wb::stem

const wb::Family wb::kMmaStem = {"mma", stem::candidates, nullptr, false};
