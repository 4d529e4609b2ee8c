// int8 convolution on the tensor cores of any GPU from compute capability 7.5 on.
//
// The order of the terms of a sum is free. So each lane loads 16 consecutive bytes of a pixel and of a filter
// straight into the registers that the instructions read, and the cache does the work of shared memory.
#include "plan.h"
#include "rescale.cuh"

namespace wb {
namespace {

constexpr int kPiece = 16, kStep = 4 * kPiece;

struct Arguments {
  Convolution layer;
  Memory memory;
  Rescaler rescaler;
};

// Adds 32 terms to the sums of two rows, 8 apart, and two columns.
__device__ void multiply(int (&upper)[2], int (&lower)[2], uint2 upper_x, uint2 lower_x, uint2 weights) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+r"(upper[0]), "+r"(upper[1]), "+r"(lower[0]), "+r"(lower[1])
      : "r"(upper_x.x), "r"(lower_x.x), "r"(upper_x.y), "r"(lower_x.y), "r"(weights.x), "r"(weights.y));
#else
  const auto quarter = [](int (&sums)[2], uint32_t x, uint32_t w) {
    asm("mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
        : "+r"(sums[0]), "+r"(sums[1])
        : "r"(x), "r"(w));
  };
  quarter(upper, upper_x.x, weights.x), quarter(lower, lower_x.x, weights.x);
  quarter(upper, upper_x.y, weights.y), quarter(lower, lower_x.y, weights.y);
#endif
}

__device__ uint4 piece_at(const void* address, bool inside) {
  return inside ? *static_cast<const uint4*>(address) : uint4{};
}

// A warp computes one block of filters for `8 * Rows` pixels, and each lane has a part in `Rows` of them.
template <int Rows>
__global__ void __launch_bounds__(128) convolve(Arguments arguments) {
  const Convolution& layer = arguments.layer;
  const int blocks = (layer.filters + kFilterBlock - 1) / kFilterBlock, terms = layer.terms();
  const int quad = threadIdx.x % 32 / 4, part = threadIdx.x % 4;
  const int first_filter = blockIdx.x % blocks * kFilterBlock;
  const int first_pixel = (blockIdx.x / blocks * blockDim.x + threadIdx.x) / 32 * 8 * Rows + quad;
  const uint8_t* x = arguments.memory.tensor<uint8_t>(layer.x);
  const int8_t* weights = arguments.memory.weight<int8_t>(layer.weights) + size_t(first_filter + quad) * terms;

  int tops[Rows], lefts[Rows], corners[Rows];
#pragma unroll
  for (int row = 0; row < Rows; ++row) {
    const int pixel = ::min(first_pixel + 8 * row, layer.pixels() - 1), line = pixel / layer.output.w;
    tops[row] = line % layer.output.h * layer.stride.h - layer.padding.h;
    lefts[row] = pixel % layer.output.w * layer.stride.w - layer.padding.w;
    corners[row] = (line / layer.output.h * layer.input.h + tops[row]) * layer.input.w + lefts[row];
  }
  await_inputs();

  int sums[Rows][8][2] = {};
  int channel = part * kPiece, r = 0, s = 0;
  for (int first = 0; first < terms; first += kStep, channel += kStep) {
    for (; channel >= layer.channels; channel -= layer.channels) {
      if (++s == layer.kernel.w) s = 0, ++r;
    }
    const int term = first + part * kPiece, down = r * layer.dilation.h, across = s * layer.dilation.w;
    uint4 pixels[Rows];
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
      const bool inside = term < terms && unsigned(tops[row] + down) < unsigned(layer.input.h) &&
                          unsigned(lefts[row] + across) < unsigned(layer.input.w);
      pixels[row] = piece_at(x + (corners[row] + down * layer.input.w + across) * layer.channels + channel, inside);
    }
#pragma unroll
    for (int column = 0; column < 8; ++column) {
      const uint4 w = piece_at(weights + 8 * column * terms + term, term < terms);
#pragma unroll
      for (int row = 0; row < Rows; row += 2) {
        const uint4 &a = pixels[row], &b = pixels[row + 1];
        multiply(sums[row][column], sums[row + 1][column], {a.x, a.y}, {b.x, b.y}, {w.x, w.y});
        multiply(sums[row][column], sums[row + 1][column], {a.z, a.w}, {b.z, b.w}, {w.z, w.w});
      }
    }
  }

  const Rescaler& rescaler = arguments.rescaler;
  const int filter = first_filter + 16 * part;
  if (filter >= layer.filters) return;
  const auto scales = load<16>(rescaler.scales, filter), bias = load<16>(rescaler.bias, filter);
#pragma unroll
  for (int row = 0; row < Rows; ++row) {
    if (first_pixel + 8 * row >= layer.pixels()) return;
    const int index = (first_pixel + 8 * row) * layer.filters + filter;
    float values[16];
#pragma unroll
    for (int i = 0; i < 16; ++i) values[i] = fmaf(float(sums[row][i / 2][i % 2]), scales[i], bias[i]);
    rescaler.finish(values, rescaler.fetch<16>(index, true), index);
  }
}

struct Variant {
  void (*kernel)(Arguments);
  int warp_pixels, warps;
};

class MmaPlan : public PlanFor<Convolution> {
 public:
  explicit MmaPlan(const Variant& variant) : variant_(variant) {}

 private:
  void run(const Convolution& layer, Context& context) const override {
    const Arguments arguments{layer, context.memory, Rescaler::of(layer, context.memory)};
    const int blocks = divide_up(layer.pixels(), variant_.warp_pixels * variant_.warps) *
                       divide_up(layer.filters, kFilterBlock);
    launch(reinterpret_cast<const void*>(variant_.kernel), {blocks, 32 * variant_.warps}, context.stream(),
           &arguments);
    context.wrote_backwards = false;
  }

  Variant variant_;
};

std::vector<Candidate> candidates(const Operation& operation, Context&) {
  std::vector<Candidate> found;
  if (operation.arithmetic != Arithmetic::int8) return found;
  const Variant variants[] = {
      {convolve<4>, 32, 4}, {convolve<8>, 64, 4}, {convolve<2>, 16, 4}, {convolve<2>, 16, 1}};
  for (const Variant& variant : variants) {
    found.push_back({"mma " + std::to_string(variant.warp_pixels) + "x64 warps " + std::to_string(variant.warps),
                     [variant] { return std::make_shared<MmaPlan>(variant); }});
  }
  return found;
}

}  // namespace

const Family kMmaInt8 = {"mma", candidates, nullptr, false};

}  // namespace wb
