// The convolution for layers with many outputs, on the tensor cores of any GPU from compute capability 7.5
// on.
//
// A block computes one tile of the implicit matrix product, in steps along its depth. Two pipelines hide the
// latency of memory: the next steps are on their way to a ring of stages in shared memory, and the next 32
// bytes of depth are on their way from there to registers.
#pragma once

#include "kernels/mma/epilogue.cuh"

namespace wb::mma {

// A block has `Down` by `Across` warps, each of which computes `WarpPixels` pixels of 64 filters. With
// `Splits` over 1 it has that many sets of them, which divide each step and add up their sums at the end.
template <class T, int WarpPixels, int Down, int Across, int Splits, int StepBytes, int Stages>
class Tiled {
 public:
  enum : int {
    kPixels = WarpPixels * Down,
    kFilters = kFilterBlock * Across,
    kThreads = 32 * Down * Across * Splits,
    kPartBytes = (Splits - 1) * kPixels * kFilters * 4,
    kStageBytes = (kPixels + kFilters) * StepBytes,
  };
  using TileEpilogue = Epilogue<T, kPixels, kFilters>;

  // Shared memory holds the epilogue's operands, and then the stages, whose place the split sums take at the
  // end.
  __host__ __device__ static int operand_bytes(const Problem& problem) {
    return TileEpilogue::kFactorBytes +
           (TileEpilogue::stages_residual(problem) ? TileEpilogue::kResidualBytes : 0);
  }

  __device__ Tiled(const Problem& problem, char* shared)
      : problem_(problem),
        epilogue_(problem, shared),
        shared_(shared),
        stages_(shared_address(shared) + operand_bytes(problem)) {}

  __device__ void run() {
    await_inputs();
#pragma unroll 1
    for (int number = 0; number < problem_.source_count; ++number) {
      const Source& source = problem_.sources[number];
      locate(source);
#pragma unroll 1
      for (int step = 0; step < Stages; ++step) {
        if (step * StepBytes < source.depth) load_step(source, step, stages_ + step * kStageBytes);
        commit_copies();
      }
      if (number == 0) {
        epilogue_.start_copies();
        problem_.prefetch();
      } else {
        change_scale();
      }
      multiply_steps(source);
    }
    if constexpr (Splits > 1) add_parts();
    if (split() == 0) finish();
  }

 private:
  using Sum = typename TileEpilogue::Sum;
  enum : int {
    kBlocks = WarpPixels / 16,
    kPieces = StepBytes / kPiece,
    kSlices = StepBytes / 32 / Splits,
    kLoadedRows = kThreads / kPieces,
    kPixelLoads = kPixels / kLoadedRows,
    kFilterLoads = kFilters / kLoadedRows,
    // A lane's sums are those of runs of consecutive filters, each of which it stores at once.
    kRun = kPiece / sizeof(T),
  };
  // The other taps read the same pixels again. The L1 cache pays for that where they are most of the loads.
  static constexpr bool kThroughL1 = kPixels >= 2 * kFilters;
  static_assert(kSlices % 2 == 0 && kPixels % kLoadedRows == 0 && kFilters % kLoadedRows == 0);
  static_assert(kLoadedRows % 8 == 0, "The swizzle repeats every 8 rows.");

  struct Fragments {
    uint32_t pixels[kBlocks][4], weights[4][4];
  };

  __device__ static int lane() { return threadIdx.x % 32; }
  __device__ static int split() { return Splits > 1 ? threadIdx.x / (kThreads / Splits) : 0; }
  __device__ static int warp_pixel() { return threadIdx.x % (kThreads / Splits) / 32 / Across * WarpPixels; }
  __device__ static int warp_filter() { return threadIdx.x / 32 % Across * kFilterBlock; }
  __device__ static int loaded_row(int i) { return i * kLoadedRows + threadIdx.x / kPieces; }
  __device__ static int first_column(int run) { return warp_filter() + (4 * run + lane() % 4) * kRun; }

  // The row of the weights that goes to a row of the tile. Quantized weights are stored in the tile's order.
  __device__ int weight_row(unsigned row) const {
    if (TileEpilogue::kIsQuantized)
      return ::min(epilogue_.first_filter + int(row), (problem_.filters - 1) | (kFilterBlock - 1));
    const int filter = row / 32 * 32 + row % 8 / 2 * 8 + row % 32 / 8 * 2 + row % 2;
    return ::min(epilogue_.first_filter + filter, problem_.filters - 1);
  }

  __device__ void locate(const Source& source) {
    Window::locate(windows_, problem_, source, epilogue_.first_pixel + loaded_row(0), kLoadedRows,
                   epilogue_.first_filter);
#pragma unroll
    for (int i = 0; i < kFilterLoads; ++i) filters_[i] = unsigned(weight_row(loaded_row(i))) * source.depth;
  }

  __device__ void load_step(const Source& source, int step, uint32_t stage) const {
    const int piece = threadIdx.x % kPieces, byte = step * StepBytes + piece * kPiece;
    const uint32_t first = piece_at<kPieces>(stage, loaded_row(0), piece);
    const Tap tap(source, byte);
#pragma unroll
    for (int i = 0; i < kPixelLoads; ++i) {
      start_copy<kThroughL1>(first + i * kLoadedRows * StepBytes,
                             source.x + (windows_[i].corner + tap.offset), windows_[i].holds(source, tap));
    }
#pragma unroll
    for (int i = 0; i < kFilterLoads; ++i) {
      start_copy(first + (kPixels + i * kLoadedRows) * StepBytes, source.weights + (filters_[i] + byte),
                 byte < source.depth);
    }
  }

  __device__ static void load_fragments(Fragments& to, uint32_t stage, int slice) {
    const int piece = 2 * (split() * kSlices + slice);
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
      const uint32_t first = piece_at<kPieces>(stage, warp_pixel() + lane() % 16, piece + lane() / 16);
      load_matrices<false>(to.pixels[block], first + 16 * block * StepBytes);
    }
#pragma unroll
    for (int pair = 0; pair < 4; ++pair) {
      const int row = kPixels + warp_filter() + lane() / 16 * 8 + lane() % 8;
      const uint32_t first = piece_at<kPieces>(stage, row, piece + lane() / 8 % 2);
      load_matrices<false>(to.weights[pair], first + 16 * pair * StepBytes);
    }
  }

  __device__ void multiply_fragments(const Fragments& from) {
#pragma unroll
    for (int column = 0; column < 8; ++column) {
      const uint32_t* weights = from.weights[column / 2] + column % 2 * 2;
#pragma unroll
      for (int block = 0; block < kBlocks; ++block) {
        multiply<T>(sums_[block][column], from.pixels[block], weights[0], weights[1]);
      }
    }
  }

  // Multiplies all of a stage but its last slice, which is left in `fragments[1]`.
  __device__ void multiply_slices(Fragments (&fragments)[2], uint32_t stage) {
#pragma unroll
    for (int slice = 0; slice + 1 < kSlices; ++slice) {
      load_fragments(fragments[(slice + 1) % 2], stage, slice + 1);
      multiply_fragments(fragments[slice % 2]);
    }
  }

  __device__ void multiply_steps(const Source& source) {
    Fragments fragments[2];
    uint32_t stage = stages_;
    // It has no branch, so the instructions of `refill` run while the tensor cores are busy.
    const auto next_step = [&](const auto& refill) {
      // Past this barrier the next stage is full, and every warp has read all of this one.
      wait_for_copies<Stages - 2>();
      __syncthreads();
      const uint32_t emptied = stage;
      stage = stage == stages_ + (Stages - 1) * kStageBytes ? stages_ : stage + kStageBytes;
      load_fragments(fragments[0], stage, 0);
      multiply_fragments(fragments[1]);
      refill(emptied);
      commit_copies();
      multiply_slices(fragments, stage);
    };
    wait_for_copies<Stages - 1>();
    __syncthreads();
    load_fragments(fragments[0], stage, 0);
    multiply_slices(fragments, stage);
    int step = 1;
#pragma unroll 1
    for (; (step + Stages - 1) * StepBytes < source.depth; ++step) {
      next_step([&](uint32_t emptied) { load_step(source, step + Stages - 1, emptied); });
    }
#pragma unroll 1
    for (; step * StepBytes < source.depth; ++step) next_step([](uint32_t) {});
    multiply_fragments(fragments[1]);
    // The epilogue's operands have arrived, and the stages are free.
    commit_copies();
    wait_for_copies<0>();
    __syncthreads();
  }

  __device__ void change_scale() {
    if constexpr (TileEpilogue::kIsQuantized) {
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        const float ratio = epilogue_.ratio(first_column(0) + i);
#pragma unroll
        for (int row = 0; row < 2 * kBlocks; ++row) {
          Sum& sum = sums_[row / 2][i / 2][row % 2 * 2 + i % 2];
          sum = rescaled(sum, ratio);
        }
      }
    }
  }

  // Leaves the totals with the first set of warps.
  __device__ void add_parts() {
    constexpr int kSet = kThreads / Splits, kFours = 8 * kBlocks;
    auto* parts = reinterpret_cast<Vector<Sum, 4>*>(shared_ + operand_bytes(problem_)) + threadIdx.x % kSet;
    if (split() > 0) {
#pragma unroll
      for (int i = 0; i < kFours; ++i) {
        const Sum* own = sums_[i / 8][i % 8];
        parts[((split() - 1) * kFours + i) * kSet] = {{own[0], own[1], own[2], own[3]}};
      }
    }
    __syncthreads();
#pragma unroll 1
    for (int other = 1; other < (split() == 0 ? Splits : 0); ++other, parts += kFours * kSet) {
#pragma unroll
      for (int i = 0; i < kFours; ++i) {
        const Vector<Sum, 4> part = parts[i * kSet];
#pragma unroll
        for (int j = 0; j < 4; ++j) sums_[i / 8][i % 8][j] += part.lanes[j];
      }
    }
  }

  // A lane holds every eighth pixel.
  __device__ void finish() const {
#pragma unroll
    for (int run = 0; run < 16 / kRun; ++run) {
      const auto factors = epilogue_.template factors<kRun>(first_column(run));
#pragma unroll
      for (int row = 0; row < 2 * kBlocks; ++row) {
        Sum sums[kRun];
#pragma unroll
        for (int i = 0; i < kRun; ++i) sums[i] = sums_[row / 2][(run * kRun + i) / 2][row % 2 * 2 + i % 2];
        epilogue_.finish(sums, factors, warp_pixel() + 8 * row + lane() / 4, first_column(run));
      }
    }
  }

  const Problem& problem_;
  const TileEpilogue epilogue_;
  char* const shared_;
  const uint32_t stages_;
  // The rows that this thread loads.
  Window windows_[kPixelLoads];
  unsigned filters_[kFilterLoads];
  Sum sums_[kBlocks][8][4] = {};
};

}  // namespace wb::mma
