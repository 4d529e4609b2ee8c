// What the host and the convolution kernels for compute capability 9.0 agree on.
#pragma once

#include <cuda.h>

#include <cstdint>

#include "core/plan.h"
#include "kernels/divisor.h"

namespace wb::hopper {

// One lane sets up each slot's barriers.
constexpr int kMostSlots = 32;

// A tile is `groups * blocks * 64` output pixels by `columns` filters, computed by groups of four warps.
// With `splits` over 1, that many thread blocks share its steps and add up their results.
// If the groups take turns, each has tiles of its own, and finishes one while the next group multiplies.
struct Tile {
  int groups, blocks, columns, splits;
  int element_bytes;
  // A step multiplies this many bytes of one filter tap's channels: one swizzled row of shared memory.
  int row_bytes;
  // How many columns of 16-bit results pass through shared memory at a time.
  int staged_columns;
  bool in_turns;

  __host__ __device__ constexpr int turns() const { return in_turns ? groups : 1; }
  __host__ __device__ constexpr int rows() const { return groups / turns() * blocks * 64; }
  __host__ __device__ constexpr int threads() const { return groups * 128 + 64; }
  __host__ __device__ constexpr int chunk() const { return row_bytes / element_bytes; }
  __host__ __device__ constexpr int weight_bytes() const { return columns * row_bytes; }
  // int8 and fp8 have two scales beside each bias.
  __host__ __device__ constexpr int bias_bytes() const { return columns * (element_bytes == 1 ? 12 : 4); }
  __host__ __device__ constexpr int result_bytes() const {
    return turns() * rows() * (splits > 1 ? columns * 4 : staged_columns * 2);
  }
};

// Only large tiles wait for their weights.
__host__ __device__ constexpr bool can_pair(const Tile& tile) {
  return tile.splits == 1 && tile.turns() * tile.rows() >= 128 && tile.columns >= 128;
}

// One product of patches and weights. A layer that includes its shortcut adds up two.
struct Source {
  CUtensorMap pixels, weights;
  const void* bias;
  const float* scales;
  Pair kernel;
  Pair gathers;  // The taps that each need their own load of pixels.
  Pair stride, padding, dilation;
  int chunks;
  bool is_matrix;
  // A tile reads the channels of the group that its filters are in.
  Divisor group_filters;
  int group_channels;
};

struct Problem {
  Source main, shortcut;
  const void* residual;
  void* output;
  const float* gains;
  int batch, filters, residual_pitch, output_pitch;
  // Tiles run over `lines` by `line_length` positions in each image. Those outside `output_size` are dropped.
  Pair output_size;
  Divisor lines, line_length;
  // A block keeps to one column of tiles, and takes every `row_stride`th of its rows.
  Divisor column_tiles;
  int row_tiles, row_stride, steps, main_steps;
  // The taps that one load of pixels serves, and the bytes that a tap down or across moves on in it.
  Pair slide, slide_bytes;
  int pixel_bytes, pixel_slots, weight_slots;
  // Each block loads its weights once, into a slot for each step, and keeps them for all its tiles.
  bool keeps_weights;
  // Blocks form clusters of two with neighbouring rows. Each loads half of the weights for both.
  bool is_paired;
  bool backwards;
  // If the residual is to be brought into the cache a tile ahead, the bytes of one of its pixels. Else 0.
  int residual_pixel_bytes;
  Activation activation;
  Requantization requantization;
  // Each block brings its share of these into the cache.
  const char* upcoming_weights;
  int upcoming_bytes, upcoming_share;
};

// Shared memory holds the results, the pixels, the weights, the bias, two barriers for each slot and one
// more.
constexpr int shared_bytes(const Tile& tile, int pixel_bytes, int pixel_slots, int weight_slots) {
  return tile.result_bytes() + pixel_slots * (pixel_bytes + 16) + weight_slots * (tile.weight_bytes() + 16) +
         tile.bias_bytes() + 8;
}

struct Variant {
  Tile tile;
  int most_resident;  // How many blocks a multiprocessor's registers have room for.
  void (*kernel)(Problem);
};

// `variants` are the kernels that were compiled for `type`.
std::vector<Candidate> candidates(const Operation& operation, Context& context, Type type,
                                  const std::vector<Variant>& variants);

}  // namespace wb::hopper
