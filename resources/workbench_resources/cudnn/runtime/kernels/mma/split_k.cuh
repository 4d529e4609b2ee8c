// The convolution for layers with few outputs and long sums, as at batch 1: a split reduction.
//
// Large tiles would leave most multiprocessors idle. Here a block takes a small tile, and its warps divide
// the depth among them. No warp shares an operand with another, so operands go straight from memory to
// registers, many loads at a time and with no barrier. The parts are added in a fixed order at the end.
//
// A sum does not depend on the order of its terms. So a lane loads 16 consecutive bytes of a pixel and the
// same 16 of a filter, whichever terms the instruction takes them for.
#pragma once

#include "kernels/mma/epilogue.cuh"

namespace wb::mma {

// A warp loads `Lines` cache lines of each pixel and each filter before it multiplies them.
template <class T, int Pixels, int Filters, int Lines>
class SplitK {
 public:
  enum : int {
    kThreads = (Pixels + Filters) * Lines > 48 ? 256 : 512,
    kLine = 8 * kPiece,
    kPartBytes = Pixels * Filters * 4
  };
  using TileEpilogue = Epilogue<T, Pixels, Filters>;

  // Shared memory holds the epilogue's operands, and then each warp's part of the sums.
  enum : int { kOperandBytes = TileEpilogue::kFactorBytes + TileEpilogue::kResidualBytes };

  __device__ SplitK(const Problem& problem, char* shared)
      : problem_(problem),
        epilogue_(problem, shared),
        parts_(reinterpret_cast<Four*>(shared + kOperandBytes)) {}

  __device__ void run() {
    await_inputs();
#pragma unroll 1
    for (int number = 0; number < problem_.source_count; ++number) multiply_part(problem_.sources[number]);
    store_part();
    wait_for_copies<0>();
    __syncthreads();
    finish();
  }

 private:
  using Sum = typename TileEpilogue::Sum;
  // Four consecutive filters of one pixel. Each lane has `kFours` of them.
  using Four = Vector<Sum, 4>;
  enum : int {
    kRows = Pixels / 8,
    kColumns = Filters / 8,
    kFours = kRows * kColumns / 2,
    kChunks = 2 * Lines
  };

  __device__ static int lane() { return threadIdx.x % 32; }
  __device__ static int warp() { return threadIdx.x / 32; }
  __device__ static int warps() { return blockDim.x / 32; }

  __device__ void multiply_part(const Source& source) {
    Window windows[kRows];
    Window::locate(windows, problem_, source, epilogue_.first_pixel + lane() / 4, 8, epilogue_.first_filter);
    unsigned filters[kColumns];
#pragma unroll
    for (int i = 0; i < kColumns; ++i) {
      const int column = i / 2 * 16 + lane() / 8 * 4 + i % 2 * 2 + lane() / 4 % 2;
      const int filter = ::min(epilogue_.first_filter + column, problem_.filters - 1);
      filters[i] = unsigned(TileEpilogue::kIsQuantized ? row_of_filter(filter) : filter) * source.depth;
    }
    // The number of warps is a power of two.
    const int lines = (source.depth + kLine - 1) / kLine, shift = __ffs(warps()) - 1;
    const int end = lines * (warp() + 1) >> shift;
#pragma unroll 1
    for (int first = lines * warp() >> shift; first < end; first += Lines) {
      uint4 pixels[kChunks][kRows], weights[kChunks][kColumns];
#pragma unroll
      for (int chunk = 0; chunk < kChunks; ++chunk) {
        // Every other piece, so that the first load asks for the whole line and the second finds it cached.
        const int line = first + chunk / 2, piece = lane() % 4 * 2 + chunk % 2;
        const int byte = line < end ? line * kLine + piece * kPiece : source.depth;
        const Tap tap(source, byte);
#pragma unroll
        for (int i = 0; i < kColumns; ++i) {
          weights[chunk][i] = load_piece(source.weights + (filters[i] + byte), byte < source.depth);
        }
#pragma unroll
        for (int i = 0; i < kRows; ++i) {
          pixels[chunk][i] =
              load_piece(source.x + (windows[i].corner + tap.offset), windows[i].holds(source, tap));
        }
      }
      // While the first operands are on their way. Every warp has a line of the first source.
      if (!has_started_) {
        epilogue_.start_copies();
        commit_copies();
        problem_.prefetch();
        has_started_ = true;
      }
#pragma unroll
      for (int chunk = 0; chunk < kChunks; ++chunk) multiply_chunk(pixels[chunk], weights[chunk]);
    }
  }

  __device__ static uint4 load_piece(const char* from, bool inside) {
    uint4 piece{};
    if (inside) piece = *reinterpret_cast<const uint4*>(from);
    return piece;
  }

  __device__ void multiply_chunk(const uint4 (&pixels)[kRows], const uint4 (&weights)[kColumns]) {
#pragma unroll
    for (int block = 0; block < kRows / 2; ++block) {
      const uint4 upper = pixels[2 * block], lower = pixels[2 * block + 1];
      const uint32_t first[] = {upper.x, lower.x, upper.y, lower.y};
      const uint32_t second[] = {upper.z, lower.z, upper.w, lower.w};
#pragma unroll
      for (int i = 0; i < kColumns; ++i) multiply<T>(sums_[block][i], first, weights[i].x, weights[i].y);
#pragma unroll
      for (int i = 0; i < kColumns; ++i) multiply<T>(sums_[block][i], second, weights[i].z, weights[i].w);
    }
  }

  __device__ void store_part() const {
#pragma unroll
    for (int i = 0; i < kFours; ++i) {
      const int row = i % kRows, column = i / kRows * 2;
      const Sum *left = sums_[row / 2][column] + row % 2 * 2,
                *right = sums_[row / 2][column + 1] + row % 2 * 2;
      parts_[(warp() * kFours + i) * 32 + lane()] = {{left[0], left[1], right[0], right[1]}};
    }
  }

  __device__ void finish() const {
#pragma unroll 1
    for (int i = warp(); i < kFours; i += warps()) {
      Sum sums[4] = {};
#pragma unroll 1
      for (int first = 0; first < warps(); first += 4) {
#pragma unroll
        for (int part = 0; part < 4; ++part) {
          const Four four =
              first + part < warps() ? parts_[((first + part) * kFours + i) * 32 + lane()] : Four{};
#pragma unroll
          for (int j = 0; j < 4; ++j) sums[j] += four.lanes[j];
        }
      }
      const int row = i % kRows * 8 + lane() / 4, column = i / kRows * 16 + lane() % 4 * 4;
      epilogue_.finish(sums, epilogue_.template factors<4>(column), row, column);
    }
  }

  const Problem& problem_;
  const TileEpilogue epilogue_;
  Four* const parts_;
  bool has_started_ = false;
  Sum sums_[kRows / 2][kColumns][4] = {};
};

}  // namespace wb::mma
