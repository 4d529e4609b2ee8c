// An int8 stem and its max pooling in one kernel: what its forms for Hopper and for any GPU share.
//
// The stem's result is the largest tensor of a ResNet, and here it never reaches memory. A warp slides down a
// strip of 16 pixels, which give 7 pooled ones. The four lanes of a quad each load one of a row's four taps.
// Scales are never negative, so the sums themselves are pooled, and only a quarter as many are requantized.
#pragma once

#include <climits>

#include "core/plan.h"
#include "kernels/requantize.cuh"
#include "kernels/tensor_cores.cuh"

namespace wb::stem {

// A block takes four neighbouring strips.
constexpr int kTaps = 4, kStrip = 7, kWarps = 4;

struct Arguments {
  Stem stem;
  Memory memory;
  Requantizer requantizer;
  // The pooled rows that one block takes, and the blocks down and across an image.
  int band, down, across;
};

// One tap of the two pixels that a lane has a part in, as the operands of two multiplications.
struct Row {
  uint32_t halves[2][4];
};

// `Weights` loads those of `kFilters` filters. Its `multiply` adds their products with some rows to some sums,
// so that the sums which a lane holds of a pixel are those of consecutive filters.
template <class Weights>
class Strip {
 public:
  __device__ explicit Strip(const Arguments& arguments)
      : arguments_(arguments), stem_(arguments.stem), layer_(stem_.layer) {
    unsigned number = blockIdx.x;
    const auto take = [&](unsigned count) {
      const int digit = number % count;
      return number /= count, digit;
    };
    first_filter_ = take(layer_.filters / Weights::kFilters) * Weights::kFilters;
    column_ = (take(arguments.across) * kWarps + threadIdx.x / 32) * kStrip + lane() / 4;
    first_row_ = take(arguments.down) * arguments.band;
    image_ = number;
  }

  __device__ void run() {
    const Weights weights(arguments_.memory.weight<uint4>(layer_.weights), first_filter_);
    const int filter = first_filter_ + lane() % 4 * kOwn;
    const auto scales = load<kOwn>(arguments_.requantizer.scales, filter);
    const auto biases = load<kOwn>(arguments_.requantizer.bias, filter);
    await_inputs();
    int top = 2 * first_row_ - stem_.pool_padding.h;
    Row rows[kTaps + 2];
#pragma unroll
    for (int i = 0; i < kTaps + 2; ++i) rows[i] = load_row(top + i);
    Sums upper[1];
    convolve(upper, weights, rows, top);
    const int end = ::min(first_row_ + arguments_.band, stem_.pooled.h);
#pragma unroll 1
    for (int row = first_row_; row < end; ++row, top += 2) {
      const Row next[] = {load_row(top + kTaps + 2), load_row(top + kTaps + 3)};
      asm volatile("prefetch.global.L2 [%0];" ::"l"(tap_at(top + 3 * kTaps + lane() % 2, 0)));
      Sums lower[2];
      convolve(lower, weights, rows + 1, top + 1);
      float values[kOwn];
#pragma unroll
      for (int i = 0; i < kOwn; ++i) {
        const auto down = [&](int at) {
          return ::max(upper[0][i / 2][at], ::max(lower[0][i / 2][at], lower[1][i / 2][at]));
        };
        const int left = down(i % 2), right = __shfl_down_sync(0xffffffff, left, 4);
        values[i] = fmaf(float(::max(left, ::max(down(i % 2 + 2), right))), scales[i], biases[i]);
      }
      if (lane() / 4 < kStrip && column_ < stem_.pooled.w) store_pixel(values, row, filter);
#pragma unroll
      for (int i = 0; i < 2 * kOwn; ++i) upper[0][i / 4][i % 4] = lower[1][i / 4][i % 4];
#pragma unroll
      for (int i = 0; i < kTaps + 2; ++i) rows[i] = i < kTaps ? rows[i + 2] : next[i - kTaps];
    }
  }

 private:
  static constexpr int kOwn = Weights::kFilters / 4;
  using Sums = int[Weights::kFilters / 8][4];

  __device__ static int lane() { return threadIdx.x % 32; }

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

  template <int Count>
  __device__ void convolve(Sums (&sums)[Count], const Weights& weights, Row* rows, int first) const {
#pragma unroll
    for (int row = 0; row < Count; ++row) {
      // A row beyond the edge starts so low that it never counts.
      const int start = first + row >= 0 && first + row < layer_.output.h ? 0 : INT_MIN / 2;
#pragma unroll
      for (int i = 0; i < 2 * kOwn; ++i) sums[row][i / 4][i % 4] = start;
    }
    weights.multiply(sums, rows);
  }

  __device__ void store_pixel(float (&values)[kOwn], int row, int filter) const {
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
};

class StemPlan : public PlanFor<Stem> {
 public:
  StemPlan(void (*kernel)(Arguments), int filters, int band) : kernel_(kernel), filters_(filters), band_(band) {}

 private:
  bool uses_tensor_cores() const override { return true; }

  void run(const Stem& stem, Context& context) const override {
    const int down = divide_up(stem.pooled.h, band_), across = divide_up(stem.pooled.w, kWarps * kStrip);
    const Requantizer requantizer = Requantizer::of(stem.layer, context.memory);
    const Arguments arguments{stem, context.memory, requantizer, band_, down, across};
    const int blocks = stem.layer.batch * down * across * (stem.layer.filters / filters_);
    launch(reinterpret_cast<const void*>(kernel_), {blocks, 32 * kWarps}, context.stream(), &arguments);
    context.wrote_backwards = false;
  }

  void (*const kernel_)(Arguments);
  const int filters_, band_;
};

// A block of `kernel` takes that many filters.
inline std::vector<Candidate> candidates_of(const Operation& operation, const std::string& family,
                                            void (*kernel)(Arguments), int filters) {
  std::vector<Candidate> found;
  if (!operation.as<Stem>()) return found;
  for (const int band : {7, 1, 2, 4, 14, 28, 56}) {
    found.push_back({family + " rows " + std::to_string(band),
                     [=] { return std::make_shared<StemPlan>(kernel, filters, band); }});
  }
  return found;
}

}  // namespace wb::stem
