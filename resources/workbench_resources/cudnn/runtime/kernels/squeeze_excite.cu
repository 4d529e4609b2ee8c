// Squeeze-and-excitation in two kernels, where its layers one by one take four or five.
//
// Each block takes a tile of one image: some pixels of some channels. The mean and the first dense layer are
// both linear, so `squeeze` multiplies the sums of its own tile, and leaves its share of the hidden units in
// the workspace. `excite` adds up the shares, works out the gates of its own channels, and scales its tile.
// Both fetch their weights while the kernel before them still runs.
#include <algorithm>

#include "core/plan.h"
#include "kernels/activations.cuh"
#include "kernels/tensor_cores.cuh"

namespace wb {
namespace {

// Eight lanes share a hidden unit, and a thread has this many vectors of 8 channels on their way at a time.
constexpr int kThreads = 256, kSubgroup = 8, kInFlight = 4;

struct Arguments {
  SqueezeExcite layer;
  Memory memory;
  float* shares;  // [image, hidden unit, tile]
  // An image has `tiles`, of `pixels` by `vectors`. `slices` of them lie side by side.
  int tiles, slices, pixels, vectors;
  bool backwards;
};

template <class T>
class Tile {
 public:
  __device__ Tile(const Arguments& arguments, uint4* shared)
      : arguments_(arguments),
        layer_(arguments.layer),
        weights_(reinterpret_cast<T*>(shared)),
        numbers_(reinterpret_cast<float*>(shared + layer_.hidden * arguments.vectors)) {
    const int block = arguments.backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
    image_ = block / arguments.tiles, tile_ = block % arguments.tiles;
    channel_ = tile_ % arguments.slices * arguments.vectors * 8;
    vectors_ = ::min(arguments.vectors, (layer_.channels - channel_) / 8);
    rows_ = kThreads / vectors_, row_ = threadIdx.x / vectors_, vector_ = threadIdx.x % vectors_;
    const int first = tile_ / arguments.slices * arguments.pixels;
    pixels_ = row_ < rows_ ? ::min(arguments.pixels, layer_.pixels - first) : 0;
    start_ = (image_ * layer_.pixels + first) * layer_.channels + channel_ + 8 * vector_;
  }

  __device__ void squeeze() {
    fetch_weights(layer_.first);
    await_inputs();
    float sums[8] = {};
#pragma unroll 1
    for (int pixel = row_; pixel < pixels_; pixel += kInFlight * rows_) {
      fetch(pixel);
#pragma unroll
      for (int i = 0; i < 8 * kInFlight; ++i) sums[i % 8] += x_[i / 8][i % 8];
    }
    store(numbers_, 8 * threadIdx.x, sums);
    wait_for_copies<0>();
    __syncthreads();
    if (threadIdx.x < 8 * vectors_) {
      float total = 0;
#pragma unroll 8
      for (int row = 0; row < rows_; ++row) total += numbers_[row * 8 * vectors_ + threadIdx.x];
      numbers_[threadIdx.x] = total;
    }
    __syncthreads();
    for_each_unit(
        vectors_,
        [&](int unit, int vector) {
          const auto weights = load<8>(weights_, (unit * vectors_ + vector) * 8);
          const auto totals = load<8>(numbers_, 8 * vector);
          float sum = 0;
#pragma unroll
          for (int i = 0; i < 8; ++i) sum = fmaf(weights[i], totals[i], sum);
          return sum;
        },
        [&](int unit, float sum) { shares_of(unit)[tile_] = sum / layer_.pixels; });
  }

  __device__ void excite() {
    float *gates = numbers_, *hidden = numbers_ + kThreads;
    fetch_weights(layer_.second);
    const bool has_channel = threadIdx.x < 8 * vectors_;
    float gate[] = {
        element(arguments_.memory.weight<float>(layer_.second_bias), channel_ + threadIdx.x, has_channel)};
    hidden[threadIdx.x] = element(arguments_.memory.weight<float>(layer_.first_bias), threadIdx.x,
                                  int(threadIdx.x) < layer_.hidden);
    __syncthreads();
    await_inputs();
    fetch(row_);
    for_each_unit(
        arguments_.tiles, [&](int unit, int tile) { return shares_of(unit)[tile]; },
        [&](int unit, float sum) {
          float value[] = {hidden[unit] + sum};
          activate<true>(value, layer_.activation);
          hidden[unit] = value[0];
        });
    wait_for_copies<0>();
    __syncthreads();
    if (has_channel) {
#pragma unroll 8
      for (int unit = 0; unit < layer_.hidden; ++unit)
        gate[0] += hidden[unit] * element(weights_, unit * 8 * vectors_ + threadIdx.x);
      activate<true>(gate, layer_.gate);
      gates[threadIdx.x] = gate[0];
    }
    __syncthreads();
    scale(load<8>(gates, 8 * vector_));
  }

 private:
  __device__ float* shares_of(int unit) const {
    return arguments_.shares + (image_ * layer_.hidden + unit) * arguments_.tiles;
  }

  // The tile's columns of a matrix.
  __device__ void fetch_weights(size_t offset) const {
    const T* from = arguments_.memory.weight<T>(offset) + channel_ + 8 * vector_;
    for (int unit = row_; unit < layer_.hidden && row_ < rows_; unit += rows_) {
      start_copy(shared_address(weights_ + (unit * vectors_ + vector_) * 8), from + unit * layer_.channels,
                 true);
    }
    commit_copies();
  }

  __device__ void fetch(int first) {
    const T* x = arguments_.memory.tensor<T>(layer_.x) + start_;
#pragma unroll
    for (int i = 0; i < kInFlight; ++i)
      x_[i] = load<8>(x, (first + i * rows_) * layer_.channels, first + i * rows_ < pixels_);
  }

  // Gives `finish` the sum of `count` terms for each hidden unit.
  template <class Term, class Finish>
  __device__ void for_each_unit(int count, const Term& term, const Finish& finish) const {
    for (int unit = threadIdx.x / kSubgroup; unit < layer_.hidden; unit += kThreads / kSubgroup) {
      float sum[1] = {};
#pragma unroll 4
      for (int i = threadIdx.x % kSubgroup; i < count; i += kSubgroup) sum[0] += term(unit, i);
      all_reduce<kSubgroup, add<float>>(sum);
      if (threadIdx.x % kSubgroup == 0) finish(unit, sum[0]);
    }
  }

  __device__ void scale(const Vector<float, 8>& gates) {
    T* y = arguments_.memory.tensor<T>(layer_.y) + start_;
#pragma unroll 1
    for (int first = row_; first < pixels_; first += kInFlight * rows_) {
      if (first > row_) fetch(first);
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        float values[8];
#pragma unroll
        for (int j = 0; j < 8; ++j) values[j] = x_[i][j] * gates[j];
        if (first + i * rows_ < pixels_) store(y, (first + i * rows_) * layer_.channels, values);
      }
    }
  }

  const Arguments& arguments_;
  const SqueezeExcite& layer_;
  T* const weights_;
  float* const numbers_;
  // A thread takes one vector of every `rows_`th pixel.
  int image_, tile_, channel_, vectors_, pixels_, rows_, row_, vector_, start_;
  Vector<T, 8> x_[kInFlight];
};

template <class T, bool Excites>
__global__ void __launch_bounds__(kThreads, 4)
    squeeze_or_excite(const __grid_constant__ Arguments arguments) {
  extern __shared__ uint4 shared[];
  Tile<T> tile(arguments, shared);
  Excites ? tile.excite() : tile.squeeze();
}

class SqueezeExcitePlan : public PlanFor<SqueezeExcite> {
 public:
  SqueezeExcitePlan(const SqueezeExcite& layer, int pixels, int vectors)
      : pixels_(pixels),
        vectors_(vectors),
        slices_(divide_up(layer.channels / 8, vectors)),
        tiles_(slices_ * divide_up(layer.pixels, pixels)),
        units_(layer.batch * layer.hidden) {}

 private:
  bool uses_tensor_cores() const override { return false; }
  size_t workspace_size() const override { return sizeof(float) * units_ * tiles_; }

  void run(const SqueezeExcite& layer, Context& context) const override {
    const size_t shared_size = layer.hidden * vectors_ * 16 + 8 * kThreads * sizeof(float);
    const bool is_half = layer.type() == Type::fp16;
    for (const auto kernel :
         {is_half ? squeeze_or_excite<__half, false> : squeeze_or_excite<__nv_bfloat16, false>,
          is_half ? squeeze_or_excite<__half, true> : squeeze_or_excite<__nv_bfloat16, true>}) {
      const Arguments arguments{layer,
                                context.memory,
                                reinterpret_cast<float*>(context.workspace()),
                                tiles_,
                                slices_,
                                pixels_,
                                vectors_,
                                context.turn_around()};
      launch(reinterpret_cast<const void*>(kernel), {layer.batch * tiles_, kThreads, 1, shared_size},
             context.stream(), &arguments);
    }
  }

  const int pixels_, vectors_, slices_, tiles_, units_;
};

std::vector<Candidate> candidates(const Operation& operation, Context& context) {
  // Each block of `excite` reads the shares of all tiles of its image.
  constexpr int kMostTiles = 256;
  const auto* layer = operation.as<SqueezeExcite>();
  if (!layer) return {};
  std::vector<Candidate> found;
  for (const int widest : {16, 32, 8}) {
    const int slices = divide_up(layer->channels / 8, widest),
              vectors = divide_up(layer->channels / 8, slices);

    for (const int resident : {4, 2, 8, 1}) {
      const int wanted = resident * context.device.multiProcessorCount / layer->batch;
      const int strips = std::max(1, std::min(wanted, kMostTiles) / slices);
      const int pixels = std::max(divide_up(layer->pixels, strips), kThreads / vectors);
      const std::string name = "squeeze-excite " + std::to_string(pixels) + "x" + std::to_string(8 * vectors);
      if (std::any_of(found.begin(), found.end(), [&](const Candidate& each) { return each.name == name; }))
        continue;
      found.push_back({name, [=] { return std::make_shared<SqueezeExcitePlan>(*layer, pixels, vectors); }});
    }
  }
  return found;
}

}  // namespace

const Family kSqueezeExcite = {"squeeze-excite", candidates, nullptr, false};

}  // namespace wb
