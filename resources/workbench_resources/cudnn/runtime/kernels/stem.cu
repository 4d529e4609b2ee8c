// An int8 stem and its max pooling in one kernel, on the tensor cores of any GPU.
//
// The stem's result is the largest tensor of a ResNet, and here it never reaches memory. A warp keeps the
// weights of 32 filters in registers, and slides down a strip of 16 pixels, which give 7 pooled ones. The four
// lanes of a quad each load one of a row's four taps. Scales are never negative, so the sums themselves are
// pooled, and only a quarter as many are requantized.
#include <climits>

#include "core/plan.h"
#include "kernels/requantize.cuh"
#include "kernels/tensor_cores.cuh"

namespace wb {
namespace {

constexpr int kTaps = 4, kFilters = 32, kStrip = 7, kThreads = 128;

struct Arguments {
  Stem stem;
  Memory memory;
  Requantizer requantizer;
  // The pooled rows that one warp takes.
  int band, bands, strips, warps;
};

class Warp {
 public:
  __device__ Warp(const Arguments& arguments, unsigned number)
      : arguments_(arguments), stem_(arguments.stem), layer_(stem_.layer) {
    const auto take = [&](unsigned count) {
      const int digit = number % count;
      return number /= count, digit;
    };
    first_filter_ = take(layer_.filters / kFilters) * kFilters;
    column_ = take(arguments.strips) * kStrip + lane() / 4;
    first_row_ = take(arguments.bands) * arguments.band;
    image_ = number;
  }

  __device__ void run() {
    load_weights();
    const int filter = first_filter_ + lane() % 4 * 8;
    const auto scales = load<8>(arguments_.requantizer.scales, filter);
    const auto biases = load<8>(arguments_.requantizer.bias, filter);
    await_inputs();
    int top = 2 * first_row_ - stem_.pool_padding.h;
    Row rows[kTaps + 2];
#pragma unroll
    for (int i = 0; i < kTaps + 2; ++i) rows[i] = load_row(top + i);
    Sums largest;
    convolve(largest, rows, top);
    const int end = ::min(first_row_ + arguments_.band, stem_.pooled.h);
#pragma unroll 1
    for (int row = first_row_; row < end; ++row, top += 2) {
      const Row next[] = {load_row(top + kTaps + 2), load_row(top + kTaps + 3)};
      asm volatile("prefetch.global.L2 [%0];" ::"l"(tap_at(top + 3 * kTaps + lane() % 2, 0)));
      Sums middle, bottom;
      convolve(middle, rows + 1, top + 1), convolve(bottom, rows + 2, top + 2);
      float values[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const auto down = [&](int at) { return ::max(largest[i / 2][at], ::max(middle[i / 2][at], bottom[i / 2][at])); };
        const int left = down(i % 2), right = __shfl_down_sync(0xffffffff, left, 4);
        values[i] = fmaf(float(::max(left, ::max(down(i % 2 + 2), right))), scales[i], biases[i]);
      }
      if (lane() / 4 < kStrip && column_ < stem_.pooled.w) store_pixel(values, row, filter);
#pragma unroll
      for (int i = 0; i < 16; ++i) largest[i / 4][i % 4] = bottom[i / 4][i % 4];
#pragma unroll
      for (int i = 0; i < kTaps + 2; ++i) rows[i] = i < kTaps ? rows[i + 2] : next[i - kTaps];
    }
  }

 private:
  using Sums = int[kFilters / 8][4];
  // One tap of the two pixels that a lane has a part in, as the operands of two multiplications.
  struct Row {
    uint32_t halves[2][4];
  };

  __device__ static int lane() { return threadIdx.x % 32; }

  // In this order, the 8 sums that a lane holds of a pixel are those of consecutive filters.
  __device__ void load_weights() {
#pragma unroll
    for (int i = 0; i < kFilters / 8; ++i) {
      const int filter = first_filter_ + lane() / 8 * 8 + 2 * i + lane() / 4 % 2;
      const uint4* taps = arguments_.memory.weight<uint4>(layer_.weights) + row_of_filter(filter) * kTaps * kTaps;
#pragma unroll
      for (int r = 0; r < kTaps; ++r) weights_[r][i] = taps[r * kTaps + lane() % 4];
    }
  }

  // A pixel beyond the edge repeats the one at it, which changes no maximum.
  __device__ const uint4* tap_at(int row, int pixel) const {
    const int w = ::min(::max(2 * column_ - stem_.pool_padding.w + pixel, 0), layer_.output.w - 1);
    const int h = ::min(::max(row, 0), layer_.input.h - 1);
    return reinterpret_cast<const uint4*>(arguments_.memory.arena + layer_.x) +
           ((image_ * layer_.input.h + h) * layer_.input.w + w + lane() % 4);
  }

  __device__ Row load_row(int row) const {
    const uint4 a = *tap_at(row, 0), b = *tap_at(row, 1);
    return {{{a.x, b.x, a.y, b.y}, {a.z, b.z, a.w, b.w}}};
  }

  __device__ void convolve(Sums& sums, const Row* rows, int row) const {
    // A row beyond the edge starts so low that it never counts.
    const int start = row >= 0 && row < layer_.output.h ? 0 : INT_MIN / 2;
#pragma unroll
    for (int i = 0; i < 16; ++i) sums[i / 4][i % 4] = start;
#pragma unroll
    for (int r = 0; r < kTaps; ++r) {
#pragma unroll
      for (int i = 0; i < kFilters / 8; ++i) multiply<uint8_t>(sums[i], rows[r].halves[0], weights_[r][i].x, weights_[r][i].y);
#pragma unroll
      for (int i = 0; i < kFilters / 8; ++i) multiply<uint8_t>(sums[i], rows[r].halves[1], weights_[r][i].z, weights_[r][i].w);
    }
  }

  __device__ void store_pixel(float (&values)[8], int row, int filter) const {
    const Requantization& limits = layer_.requantization;
    if (limits.clamps) {
#pragma unroll
      for (float& value : values) value = fminf(fmaxf(value, limits.lowest), limits.highest);
    }
    const int pixel = (image_ * stem_.pooled.h + row) * stem_.pooled.w + column_;
    store_quantized(static_cast<uint8_t*>(arguments_.requantizer.y) + (pixel * layer_.filters + filter), values);
  }

  const Arguments& arguments_;
  const Stem& stem_;
  const Convolution& layer_;
  int image_, first_row_, column_, first_filter_;
  uint4 weights_[kTaps][kFilters / 8];
};

__global__ void __launch_bounds__(kThreads, 2) convolve_and_pool(const __grid_constant__ Arguments arguments) {
  const unsigned number = (blockIdx.x * kThreads + threadIdx.x) / 32;
  if (number < unsigned(arguments.warps)) Warp(arguments, number).run();
}

class StemPlan : public PlanFor<Stem> {
 public:
  explicit StemPlan(int band) : band_(band) {}

 private:
  bool uses_tensor_cores() const override { return true; }

  void run(const Stem& stem, Context& context) const override {
    const int bands = divide_up(stem.pooled.h, band_), strips = divide_up(stem.pooled.w, kStrip);
    const int warps = stem.layer.batch * bands * strips * (stem.layer.filters / kFilters);
    const Arguments arguments{stem,   context.memory, Requantizer::of(stem.layer, context.memory), band_, bands,
                              strips, warps};
    launch(reinterpret_cast<const void*>(convolve_and_pool), {divide_up(32 * warps, kThreads), kThreads},
           context.stream(), &arguments);
    context.wrote_backwards = false;
  }

  const int band_;
};

std::vector<Candidate> candidates(const Operation& operation, Context&) {
  std::vector<Candidate> found;
  if (!operation.as<Stem>()) return found;
  for (const int band : {7, 1, 2, 4, 14, 28, 56}) {
    found.push_back({"mma rows " + std::to_string(band), [band] { return std::make_shared<StemPlan>(band); }});
  }
  return found;
}

}  // namespace

const Family kMmaStem = {"mma", candidates, nullptr, false};

}  // namespace wb
