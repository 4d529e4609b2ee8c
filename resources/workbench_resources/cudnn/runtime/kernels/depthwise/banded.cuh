// Depthwise convolution of 5x5 or 7x7 with stride 1 on tensor cores, as a product with a banded matrix.
//
// With a 7x7 kernel, the ordinary multipliers take three times as long as memory does. Tensor cores are so
// much faster that they win even when most of their operands are zeros. One instruction takes 8 pixels of an
// input row, for 2 channels, and adds their part to 2x2 output pixels. It does that at 16 places at once:
//
//   A[place][pixel, channel]                  is the input as it lies in NHWC
//   B[pixel, channel][down, across, channel]  is the tap that joins the two pixels, or 0
//
// A block loads a tile of the image with its halo into shared memory. Each warp takes 8 channels of it, keeps
// their B in registers, and writes its results over the inputs that it is done with. An infinite input makes
// NaN of the results beside it too, since it meets their zeros.
#pragma once

#include <set>

#include "core/plan.h"
#include "kernels/activations.cuh"
#include "kernels/divisor.h"
#include "kernels/tensor_cores.cuh"

namespace wb::depthwise::banded {

// A pixel in shared memory is an odd number of 16-byte pieces, against bank conflicts.
constexpr int kWarps = 4, kThreads = 32 * kWarps, kChannels = 8 * kWarps, kPixelPieces = kWarps + 1;

struct Arguments {
  Convolution layer;
  Memory memory;
  // Blocks are numbered by image, tile down, tile across, and slice of channels.
  Divisor tiles_down, tiles_across, slices;
  // A tile has `rows` by `columns` outputs, which are multiples of 4 and 2, and is `width` input pixels wide.
  int rows;
  Divisor columns, width;
  bool backwards;
};

template <class T, int Size>
class Block {
 public:
  __device__ Block(const Arguments& arguments, uint4* tile)
      : arguments_(arguments), layer_(arguments.layer), tile_(tile) {
    const unsigned block = arguments.backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
    const unsigned place = block / arguments.slices, strip = place / arguments.tiles_across;
    channel_ = block % arguments.slices * kChannels,
    left_ = place % arguments.tiles_across * arguments.columns.value;
    top_ = strip % arguments.tiles_down * arguments.rows, image_ = strip / arguments.tiles_down;
    rows_ = ::min(arguments.rows, layer_.output.h - top_);
  }

  __device__ void run() {
    const bool has_channels = channel_ + 8 * warp() < layer_.channels;
    if (has_channels) load_filters();
    await_inputs();
    load_tile();
    wait_for_copies<0>();
    __syncthreads();
    // Four lanes share 4 by 2 outputs, whose upper and lower halves are two of an instruction's places.
    const unsigned patches = has_channels ? (rows_ + 3) / 4 * arguments_.columns.value / 2 : 0;
#pragma unroll 1
    for (unsigned first = 0; first < patches; first += 8) {
      const unsigned patch = first + lane() / 4, column = 2 * ::min(patch, patches - 1);
      compute(pixel_at(column / arguments_.columns * 4, column % arguments_.columns) + warp(),
              patch < patches);
    }
    __syncthreads();
    store_tile();
  }

 private:
  // The input rows that 2x2 outputs read.
  static constexpr int kRows = Size + 1;
  static_assert(kRows <= 8);

  __device__ static int lane() { return threadIdx.x % 32; }
  __device__ static int warp() { return threadIdx.x / 32; }

  // The top left corner of an output's window, which is also where the output is left.
  __device__ uint4* pixel_at(int row, int column) const {
    return tile_ + (row * arguments_.width.value + column) * kPixelPieces;
  }

  __device__ void load_filters() {
    const int down = lane() / 16, across = lane() / 8 % 2, channel = channel_ + 8 * warp();
    const uint32_t own_channel = lane() / 4 % 2 ? 0xffff0000 : 0xffff;
    const uint32_t* weights = arguments_.memory.weight<uint32_t>(layer_.weights);
#pragma unroll
    for (int i = 0; i < kRows * 2; ++i) {
      const unsigned r = i / 2 - down, s = i % 2 * 4 + lane() % 4 - across;
      const auto tap =
          load<4>(weights, ((r * Size + s) * layer_.channels + channel) / 2, r < Size && s < Size);
#pragma unroll
      for (int pair = 0; pair < 4; ++pair) filters_[i / 2][pair][i % 2] = tap.lanes[pair] & own_channel;
    }
    bias_ = load<8>(arguments_.memory.weight<T>(layer_.bias), channel);
  }

  __device__ void load_tile() const {
    const int piece = threadIdx.x % kWarps, channel = channel_ + 8 * piece, pitch = layer_.x_pitch();
    const int top = top_ - layer_.padding.h, left = left_ - layer_.padding.w;
    const unsigned count =
        channel < layer_.channels ? ((rows_ + 3) / 4 * 4 + Size - 1) * arguments_.width.value : 0;
    const T* x =
        arguments_.memory.tensor<T>(layer_.x) + (image_ * layer_.input.h * layer_.input.w * pitch + channel);
#pragma unroll 2
    for (unsigned pixel = threadIdx.x / kWarps; pixel < count; pixel += 32) {
      const unsigned h = top + pixel / arguments_.width, w = left + pixel % arguments_.width;
      start_copy(shared_address(tile_ + pixel * kPixelPieces + piece),
                 x + int((h * layer_.input.w + w) * pitch),
                 h < unsigned(layer_.input.h) && w < unsigned(layer_.input.w));
    }
    commit_copies();
  }

  __device__ void compute(uint4* corner, bool is_needed) const {
    const int next_row = arguments_.width.value * kPixelPieces;
    float sums[4][4];
#pragma unroll
    for (int i = 0; i < 16; ++i) sums[i / 4][i % 4] = bias_[i / 4 * 2 + i % 2];
    Vector<uint32_t, 4> x[kRows + 2][2];
#pragma unroll
    for (int lower = 0; lower < kRows + 2; ++lower) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        copy_vector<Vector<uint32_t, 4>>(&x[lower][half],
                                         corner + lower * next_row + (4 * half + lane() % 4) * kPixelPieces);
      }
      const int upper = lower - 2;
      if (upper < 0) continue;
#pragma unroll
      for (int pair = 0; pair < 4; ++pair) {
        const uint32_t a[] = {x[upper][0].lanes[pair], x[lower][0].lanes[pair], x[upper][1].lanes[pair],
                              x[lower][1].lanes[pair]};
        multiply<T>(sums[pair], a, filters_[upper][pair][0], filters_[upper][pair][1]);
      }
    }
    __syncwarp();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float values[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) values[i] = sums[i / 2][2 * half + i % 2];
      activate(values, layer_.activation);
      uint4* to = corner + (2 * half + lane() / 2 % 2) * next_row + lane() % 2 * kPixelPieces;
      if (is_needed) store(reinterpret_cast<T*>(to), 0, values);
    }
  }

  __device__ void store_tile() const {
    const int piece = threadIdx.x % kWarps, channel = channel_ + 8 * piece, pitch = layer_.y_pitch();
    const unsigned count = channel < layer_.channels ? rows_ * arguments_.columns.value : 0;
    T* y = arguments_.memory.tensor<T>(layer_.y) +
           (((image_ * layer_.output.h + top_) * layer_.output.w + left_) * pitch + channel);
#pragma unroll 2
    for (unsigned pixel = threadIdx.x / kWarps; pixel < count; pixel += 32) {
      const int row = pixel / arguments_.columns, column = pixel % arguments_.columns;
      if (left_ + column >= layer_.output.w) continue;
      *reinterpret_cast<uint4*>(y + (row * layer_.output.w + column) * pitch) = pixel_at(row, column)[piece];
    }
  }

  const Arguments& arguments_;
  const Convolution& layer_;
  uint4* const tile_;
  int image_, top_, left_, channel_, rows_;
  uint32_t filters_[kRows][4][2] = {};
  Vector<T, 8> bias_;
};

template <class T, int Size>
__global__ void __launch_bounds__(kThreads, Size > 5 ? 3 : 4)
    convolve(const __grid_constant__ Arguments arguments) {
  extern __shared__ uint4 tile[];
  Block<T, Size>(arguments, tile).run();
}

class BandedPlan : public PlanFor<Convolution> {
 public:
  BandedPlan(void (*kernel)(Arguments), const Convolution& layer, Pair tile)
      : kernel_(reinterpret_cast<const void*>(kernel)),
        tile_(tile),
        width_(tile.w + 6),
        shared_size_(size_t(tile.h + layer.kernel.h - 1) * width_ * kPixelPieces * 16) {}

  size_t shared_size() const { return shared_size_; }

 private:
  bool uses_tensor_cores() const override { return true; }
  void run(const Convolution& layer, Context& context) const override {
    const int down = divide_up(layer.output.h, tile_.h), across = divide_up(layer.output.w, tile_.w);
    const int slices = divide_up(layer.channels, kChannels);
    const Arguments arguments{
        layer,   context.memory,       Divisor::of(down),   Divisor::of(across),  Divisor::of(slices),
        tile_.h, Divisor::of(tile_.w), Divisor::of(width_), context.turn_around()};
    launch(kernel_, {layer.batch * down * across * slices, kThreads, 1, shared_size_}, context.stream(),
           &arguments);
  }

  const void* const kernel_;
  const Pair tile_;
  const int width_;
  const size_t shared_size_;
};

// The sides of tiles that divide `size` evenly, as multiples of `step`.
inline std::set<int> sides_for(int size, int step) {
  std::set<int> sides;
  for (const int most : {4, 8, 16, 20, 32})
    sides.insert(divide_up(divide_up(size, divide_up(size, most)), step) * step);
  return sides;
}

template <class T, int Size>
void add_candidates(std::vector<Candidate>& found, const Convolution& layer, const cudaDeviceProp& device) {
  if (!layer.has_window(Size, 1) || layer.channels % 8 != 0) return;
  const auto kernel = convolve<T, Size>;
  allow_shared_memory(reinterpret_cast<const void*>(kernel), device.sharedMemPerBlockOptin);
  for (const int rows : sides_for(layer.output.h, 4)) {
    for (const int columns : sides_for(layer.output.w, 2)) {
      const auto plan = std::make_shared<BandedPlan>(kernel, layer, Pair{rows, columns});
      // One block loads while another multiplies, so two must fit.
      if (2 * plan->shared_size() > device.sharedMemPerBlockOptin) continue;
      found.push_back({"depthwise banded " + std::to_string(rows) + "x" + std::to_string(columns),
                       [plan] { return plan; }});
    }
  }
}

}  // namespace wb::depthwise::banded
