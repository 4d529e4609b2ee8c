// Convolution as a matrix product, for compute capability 9.0: what its 16-bit and 8-bit kernels share.
//
// Two threads have the copy engine fill two rings in shared memory, of pixels and of weights, and groups of
// four warps multiply them. Blocks stay resident and take tile after tile, so loading runs ahead of the
// results. Weights do not depend on the layer before, so they start to load while that still runs.
//
// With a stride of 1 the kernel can slide. Lay the padded images out as one long row of pixels: each tap then
// reads the same pixels a fixed distance further on, so one load serves all taps. The price is the positions
// that fall on padding, which are computed and dropped. On wide images it slides only across.
#pragma once

#include "kernels/hopper/problem.h"
#include "kernels/primitives.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "kernels/hopper/instructions.cuh"
#endif

namespace wb::hopper {

template <class T, int Groups, int Blocks, int Columns, int Splits, int RowBytes, int StagedColumns,
          bool InTurns>
struct Shape {
  using Element = T;
  __host__ __device__ static constexpr Tile tile() {
    return {Groups, Blocks, Columns, Splits, sizeof(T), RowBytes, StagedColumns, InTurns};
  }
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

// Counts through the chunks of channels, and in each through `Taps`. The shortcut's follow the layer's own.
template <Pair Source::* Taps>
struct Cursor {
  const Source* source;
  int chunk, r, s;

  __device__ Cursor(const Problem& problem, int count) : source(&problem.main) {
    const int own = taps().h * taps().w * source->chunks;
    if (count >= own) count -= own, source = &problem.shortcut;
    s = count % taps().w, r = count / taps().w % taps().h, chunk = count / (taps().h * taps().w);
  }
  __device__ Pair taps() const { return source->*Taps; }
  __device__ void advance(const Problem& problem) {
    if (++s < taps().w) return;
    s = 0;
    if (++r < taps().h) return;
    r = 0;
    if (++chunk < source->chunks) return;
    chunk = 0, source = &problem.shortcut;
  }
};

// The loads and the products. A worker adds `load_bias`, `compute_tiles` and `compute_part`.
//
// Each warp holds 16 rows of every 64 that its group computes. Of those, a lane holds rows lane / 4 and 8
// further on, and in them columns 2 * (lane % 4) and the next of every 8.
template <class S>
class Pipeline {
 public:
  using Element = typename S::Element;
  using Sum = SumType<Element>;
  static constexpr int kBlocks = S::tile().blocks, kColumns = S::tile().columns, kSplits = S::tile().splits;
  static constexpr int kWarps = 4 * S::tile().groups, kWarpRows = 16, kRowBytes = S::tile().row_bytes;
  static constexpr int kTurns = S::tile().turns(), kTileWarps = kWarps / kTurns;
  // With splits, each block finishes this many of the groups of 8 columns.
  static constexpr int kOwned = kColumns / 8 / kSplits;
  using Sums = Sum[kBlocks][kColumns / 2];
  static_assert(kColumns <= 32 * kWarps && (kSplits == 1 || kBlocks == 1));

  __device__ Pipeline(const Problem& problem, uint32_t shared)
      : problem_(problem),
        results_(shared),
        first_step_(problem.steps * rank() / kSplits),
        steps_(problem.steps * (rank() + 1) / kSplits - first_step_) {
    const unsigned cluster = blockIdx.x / kSplits >> is_paired();
    first_row_ = (cluster / problem.column_tiles << is_paired()) + (blockIdx.x & is_paired());
    filter_ = cluster % problem.column_tiles * kColumns;
    const uint32_t pixels = shared + tile().result_bytes();
    const uint32_t weights = pixels + problem.pixel_slots * problem.pixel_bytes;
    bias_ = weights + problem.weight_slots * tile().weight_bytes();
    const Barrier barriers{bias_ + tile().bias_bytes()};
    parts_received_ = barriers;
    pixels_ = {pixels, problem.pixel_bytes, problem.pixel_slots, barriers[1]};
    weights_ = {weights, tile().weight_bytes(), problem.weight_slots, barriers[1 + 2 * problem.pixel_slots]};
  }

  template <class Worker>
  __device__ void run(Worker& worker) {
    // The shuffle tells the compiler that this is the same in all lanes.
    const int warp = __shfl_sync(0xffffffff, threadIdx.x / 32, 0);
    if (warp == 0) set_up();
    kSplits > 1 || is_paired() ? sync_cluster() : __syncthreads();
    if (warp >= kWarps) {
      if (elect()) warp == kWarps ? load_pixels() : load_weights();
      return;
    }
    worker.load_bias();
    sync_first<32 * kWarps>();
    if constexpr (kSplits > 1) {
      worker.compute_part(warp);
    } else {
      worker.compute_tiles(warp);
      // The other block still signals to this one's barriers.
      if (is_paired()) sync_cluster();
    }
  }

 protected:
  static constexpr int kFirstTurnBarrier = 2;

  struct Place {
    int image, p, q;
  };

  __device__ static constexpr Tile tile() { return S::tile(); }
  __device__ static int lane() { return threadIdx.x % 32; }
  __device__ static int rank() { return blockIdx.x % kSplits; }
  __device__ bool is_paired() const { return can_pair(tile()) && problem_.is_paired; }

  __device__ int first_position(int row) const {
    return (problem_.backwards ? problem_.row_tiles - 1 - row : row) * tile().rows();
  }

  __device__ Place place_of(unsigned position) const {
    const unsigned line = position / problem_.line_length;
    return {int(line / problem_.lines), int(line % problem_.lines), int(position % problem_.line_length)};
  }

  // The first of a warp's rows in a block of a tile.
  __device__ int position_of(int row, int warp, int block) const {
    return first_position(row) + (warp % kTileWarps / 4 * kBlocks + block) * 64 + warp % 4 * kWarpRows;
  }

  // The number of a position's pixel in the output, or -1 if it is dropped.
  __device__ int output_pixel(int position) const {
    const auto [image, p, q] = place_of(position);
    const Pair size = problem_.output_size;
    if (image >= problem_.batch || p >= size.h || q >= size.w) return -1;
    return (image * size.h + p) * size.w + q;
  }

  __device__ void set_up() const {
    pixels_.init(lane(), kTileWarps);
    weights_.init(lane(), kTileWarps << is_paired());
    if (lane() == 0) {
      prefetch(problem_.main.weights), prefetch(problem_.main.pixels);
      if (problem_.shortcut.chunks) prefetch(problem_.shortcut.weights), prefetch(problem_.shortcut.pixels);
      if (kSplits > 1) parts_received_.init(1), parts_received_.arrive_expecting(tile().result_bytes());
    }
    publish_barriers();
  }

  __device__ void load_weights() {
    const Cursor<&Source::kernel> start(problem_, first_step_);
#pragma unroll 1
    for (int row = first_row_; row < problem_.row_tiles; row += problem_.row_stride) {
      auto at = start;
#pragma unroll 1
      for (int step = 0; step < steps_; ++step, at.advance(problem_), weights_.advance()) {
        weights_.claim();
        const int tap = at.r * at.taps().w + at.s;
        const int channel = at.chunk * tile().chunk();
        if (is_paired()) {
          const int half = blockIdx.x % 2 * (kColumns / 2);
          load_box_for_pair(weights_.data() + half * kRowBytes, at.source->weights, weights_.full(), channel,
                            tap, filter_ + half);
        } else {
          load_box(weights_.data(), at.source->weights, weights_.full(), channel, tap, filter_);
        }
      }
      if (problem_.keeps_weights) break;
    }
    const int first = blockIdx.x * problem_.upcoming_share;
    const int bytes = ::min(problem_.upcoming_share, problem_.upcoming_bytes - first);
    if (bytes > 0) prefetch(problem_.upcoming_weights + first, bytes);
  }

  __device__ void load_pixels() {
    const int served = problem_.slide.h * problem_.slide.w;
    const int first = first_step_ / served, loads = (first_step_ + steps_ - 1) / served + 1 - first;
    const Cursor<&Source::gathers> start(problem_, first);
    // A layer with groups does not include its shortcut.
    const int first_channel = filter_ / problem_.main.group_filters * problem_.main.group_channels;
#pragma unroll 1
    for (int row = first_row_; row < problem_.row_tiles; row += problem_.row_stride) {
      const int position = first_position(row);
      const auto [image, p, q] = place_of(position);
      auto at = start;
#pragma unroll 1
      for (int load = 0; load < loads; ++load, at.advance(problem_), pixels_.advance()) {
        const Source& source = *at.source;
        const int h = p * source.stride.h - source.padding.h, w = q * source.stride.w - source.padding.w;
        const int channel = first_channel + at.chunk * tile().chunk();
        pixels_.claim();
        if (load == 0 && row == first_row_) await_inputs();
        if (source.is_matrix) {
          load_box(pixels_.data(), source.pixels, pixels_.full(), channel, position);
        } else {
          load_patches(pixels_.data(), source.pixels, pixels_.full(), channel, w, h, image,
                       at.s * source.dilation.w, at.r * source.dilation.h);
        }
      }
    }
  }

  __device__ static void pin_all(Sums& sums) {
#pragma unroll
    for (auto& block : sums) {
#pragma unroll
      for (Sum& sum : block) pin(sum);
    }
  }

  __device__ Pair first_tap() const {
    return {first_step_ / problem_.slide.w % problem_.slide.h, first_step_ % problem_.slide.w};
  }

  // Calls `action` with the row of each tile that this warp has a part in.
  template <class Action>
  __device__ void for_each_tile(int warp, const Action& action) {
    const auto skip = [&](int tiles) {
      pixels_.skip(tiles * steps_ / (problem_.slide.h * problem_.slide.w)), weights_.skip(tiles * steps_);
    };
    const int turn = kTurns > 1 ? warp / 4 : 0, stride = problem_.row_stride;
    if (kTurns > 1) skip(turn);
#pragma unroll 1
    for (int row = first_row_ + turn * stride; row < problem_.row_tiles; row += kTurns * stride) {
      if (warp % kTileWarps == 0 && problem_.residual_pixel_bytes) prefetch_residual(row + kTurns * stride);
      action(row);
      if (kTurns > 1) skip(kTurns - 1);
    }
  }

  // The blocks of a row of tiles each take a share of its pixels, with all their filters.
  __device__ void prefetch_residual(int row) const {
    const int share = (tile().rows() - 1) / problem_.column_tiles + 1;
    const int first = first_position(row) + filter_ / kColumns * share;
    const int pixels = ::min(share, problem_.batch * problem_.output_size.h * problem_.output_size.w - first);
    if (row < problem_.row_tiles && pixels > 0 && elect()) {
      prefetch(static_cast<const char*>(problem_.residual) + size_t(first) * problem_.residual_pixel_bytes,
               pixels * problem_.residual_pixel_bytes);
    }
  }

  // A group may look at the rings only when the one before it has seen all the slots of its own tile full.
  __device__ void await_turn(int row, int warp) const {
    if (kTurns > 1) wait_at(kFirstTurnBarrier + warp / 4, row != first_row_);
  }
  __device__ bool has_next_tile(int row) const { return row + problem_.row_stride < problem_.row_tiles; }

  __device__ void multiply_steps(Sums& sums, Pair tap, int steps, int warp, bool leader,
                                 bool passes_turn = false) {
    const int group = warp % kTileWarps / 4;
    // A slot is handed back a step late, when the products that read it are known to be done. 0 is none.
    uint32_t used_pixels = 0, used_weights = 0;
    const auto hand_back = [&] {
      if (leader && used_pixels) Barrier{used_pixels}.arrive();
      if (leader && used_weights) Barrier{used_weights}.arrive();
      if (leader && used_weights && is_paired()) Barrier{used_weights}.arrive_in(~blockIdx.x % 2);
    };
    pin_all(sums);
    int step = 0;
    // If this loop is unrolled or might not run at all, the assembler waits for each product before the next.
#pragma unroll 1
    do {
      const int shift = tap.h * problem_.slide_bytes.h + tap.w * problem_.slide_bytes.w;
      const uint64_t a = matrix_at<kRowBytes>(pixels_.data() + group * kBlocks * 64 * kRowBytes + shift);
      const uint64_t b = matrix_at<kRowBytes>(weights_.data());
      weights_.full().wait(problem_.keeps_weights ? 0 : weights_.phase);
      pixels_.full().wait(pixels_.phase);
      begin_products();
#pragma unroll
      for (int k = 0; k < kRowBytes / 16; k += 2) {
#pragma unroll
        for (int block = 0; block < kBlocks; ++block) {
          multiply<Element, kColumns>(sums[block], a + block * 64 * kRowBytes / 16 + k, b + k);
        }
      }
      commit_products();
      wait_for_products<1>();
      hand_back();

      used_weights = problem_.keeps_weights ? 0 : weights_.empty().address;
      weights_.advance();
      used_pixels = 0;
      if (++tap.w == problem_.slide.w) tap.w = 0, ++tap.h;
      if (tap.h == problem_.slide.h) tap.h = 0, used_pixels = pixels_.empty().address, pixels_.advance();
    } while (++step < steps);
    if (kTurns > 1) arrive_at(kFirstTurnBarrier + (warp / 4 + 1) % kTurns, passes_turn);
    wait_for_products<0>();
    pin_all(sums);
    hand_back();
  }

  // Each block of the cluster has summed some of the steps for the whole tile. This gives it the totals of
  // the columns that it owns.
  __device__ void exchange_parts(const Sums& sums, Sum (&totals)[kOwned][4]) const {
    const auto part = [&](int sender, int i) {
      return results_ + ((sender * kOwned + i) * 32 * kWarps + threadIdx.x) * 16;
    };
#pragma unroll
    for (int i = 0; i < kColumns / 8; ++i) {
      send(i / kOwned, part(rank(), i % kOwned), parts_received_, sums[0] + 4 * i);
    }
    parts_received_.wait_for_cluster(0);
#pragma unroll
    for (int i = 0; i < kOwned; ++i) {
      load_shared(totals[i], part(0, i));
#pragma unroll
      for (int sender = 1; sender < kSplits; ++sender) {
        Sum more[4];
        load_shared(more, part(sender, i));
#pragma unroll
        for (int j = 0; j < 4; ++j) totals[i][j] += more[j];
      }
    }
  }

  const Problem& problem_;
  const uint32_t results_;
  const int first_step_, steps_;
  int first_row_, filter_;
  uint32_t bias_;
  Ring pixels_, weights_;
  Barrier parts_received_;
};

#endif

// It is empty unless it is compiled for sm_90a.
template <template <class> class Worker, class S, int Resident>
__global__ void __launch_bounds__(S::tile().threads(), Resident)
    convolve(const __grid_constant__ Problem problem) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  extern __shared__ __align__(1024) char shared[];
  Worker<S> worker(problem, shared_address(shared));
  worker.run(worker);
#endif
}

}  // namespace wb::hopper
