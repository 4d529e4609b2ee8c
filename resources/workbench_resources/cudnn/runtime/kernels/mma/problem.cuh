// A convolution as an implicit matrix product, for the kernels that use mma.sync. Its rows are output pixels
// and its columns filters. Its depth runs over taps and channels, and is counted in bytes: tensor cores take
// 32 of them at a time in int8 and in 16 bits alike, so one kernel serves both.
#pragma once

#include <climits>

#include "kernels/divisor.h"
#include "kernels/requantize.cuh"

namespace wb::mma {

constexpr int kPiece = 16;  // The bytes of one load.

// One product of patches and weights. A layer that includes its shortcut adds up two.
struct Source {
  const char *x, *weights, *bias, *scales;
  Pair input, stride, padding, dilation;
  // A tap reads `tap_bytes` of a pixel: the channels of the group that the filter is in.
  Divisor tap_bytes, kernel_width, group_filters;
  unsigned pixel_bytes;
  int depth;
  bool is_matrix;
};

struct Problem {
  Source sources[2];
  int source_count, pixels, filters;
  Divisor lines, line_length, column_tiles;
  // It holds the residual and the output in every arithmetic.
  Requantizer requantizer;
  Activation activation;
  bool backwards;
  const char* upcoming_weights;
  int upcoming_bytes;

  __device__ unsigned tile() const { return backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x; }

  // Brings the weights of the next layers into the L2 cache.
  __device__ void prefetch() const {
    constexpr int kLine = 64;
#pragma unroll 1
    for (unsigned line = blockIdx.x * blockDim.x + threadIdx.x; line < unsigned(upcoming_bytes) / kLine;
         line += gridDim.x * blockDim.x) {
      asm volatile("prefetch.global.L2 [%0];" ::"l"(upcoming_weights + line * kLine));
    }
  }
};

// A place along the depth, relative to the top left corner of a window.
struct Tap {
  int down, across;
  unsigned offset;

  // Past the end of the depth, it is outside every image.
  __device__ Tap(const Source& source, int byte) {
    const unsigned tap = byte / source.tap_bytes;
    down = tap / source.kernel_width * source.dilation.h;
    across = tap % source.kernel_width * source.dilation.w;
    offset = byte - tap * source.tap_bytes.value + (down * source.input.w + across) * source.pixel_bytes;
    if (byte >= source.depth) down = INT_MIN / 2;
  }
};

// The window of one output pixel. Offsets wrap around, and are right wherever a tap is inside the image.
struct Window {
  int top, left;
  unsigned corner;

  // Those of every `distance`th row from `first` on, for `filter`. Rows past the end of the matrix repeat its
  // last.
  template <int Count>
  __device__ static void locate(Window (&windows)[Count], const Problem& problem, const Source& source,
                                int first, int distance, int filter) {
    const auto pixel = [&](int i) -> unsigned { return ::min(first + i * distance, problem.pixels - 1); };
    if (source.is_matrix) {
#pragma unroll
      for (int i = 0; i < Count; ++i) windows[i] = {0, 0, pixel(i) * source.pixel_bytes};
      return;
    }
    const unsigned group = filter / source.group_filters * source.tap_bytes.value;
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      const unsigned line = pixel(i) / problem.line_length;
      const int top = line % problem.lines * source.stride.h - source.padding.h;
      const int left = pixel(i) % problem.line_length * source.stride.w - source.padding.w;
      const unsigned corner = (line / problem.lines * source.input.h + top) * source.input.w + left;
      windows[i] = {top, left, corner * source.pixel_bytes + group};
    }
  }

  __device__ bool holds(const Source& source, const Tap& tap) const {
    return unsigned(top + tap.down) < unsigned(source.input.h) &&
           unsigned(left + tap.across) < unsigned(source.input.w);
  }
};

}  // namespace wb::mma
