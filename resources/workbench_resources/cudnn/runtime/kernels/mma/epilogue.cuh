// What becomes of a tile's sums in the kernels that use mma.sync: scales, bias, residual and activation.
//
// These operands are copied to shared memory when a block starts, so that their latency passes while the sums
// are made and they take no registers meanwhile.
#pragma once

#include "kernels/mma/problem.cuh"
#include "kernels/tensor_cores.cuh"

namespace wb::mma {

// `T` is the type of the activations.
template <class T, int Pixels, int Filters>
class Epilogue {
 public:
  static constexpr bool kIsQuantized = sizeof(T) == 1;
  using Sum = SumType<T>;
  using Factor = std::conditional_t<kIsQuantized, float, T>;
  // Each source has a table of biases, and if quantized one of scales. The tile of the residual follows them.
  enum : int {
    kTables = kIsQuantized ? 2 : 1,
    kTableBytes = Filters * sizeof(Factor),
    kFactorBytes = 2 * kTables * kTableBytes,
    kResidualBytes = Pixels * Filters * sizeof(T),
  };

  template <int Count>
  struct Factors {
    float scales[Count], biases[Count];
  };

  // A quantized layer reads a residual of floats where it lies.
  __host__ __device__ static bool stages_residual(const Problem& problem) {
    return kIsQuantized ? problem.requantizer.adds_bytes() : problem.requantizer.residual != nullptr;
  }

  __device__ Epilogue(const Problem& problem, char* shared)
      : first_pixel(problem.tile() / problem.column_tiles * Pixels),
        first_filter(problem.tile() % problem.column_tiles * Filters),
        problem_(problem),
        shared_(shared) {}

  // The caller waits for these copies, and for the other threads' too.
  __device__ void start_copies() const {
    constexpr unsigned kTablePieces = kTableBytes / kPiece, kRowPieces = Filters * sizeof(T) / kPiece;
    const uint32_t to = shared_address(shared_);
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < problem_.source_count * kTables * kTablePieces; i += blockDim.x) {
      const Source& source = problem_.sources[i / kTablePieces / kTables];
      const int filter = first_filter + i % kTablePieces * (kPiece / sizeof(Factor));
      const char* table = i / kTablePieces % kTables ? source.scales : source.bias;
      if (filter < problem_.filters) start_copy(to + i * kPiece, table + filter * sizeof(Factor), true);
    }
    if (!stages_residual(problem_)) return;
    const int column = threadIdx.x % kRowPieces * (kPiece / sizeof(T)), rows = blockDim.x / kRowPieces;
    const int pitch = problem_.requantizer.residual_pitch;
    const T* from =
        static_cast<const T*>(problem_.requantizer.residual) + index(threadIdx.x / kRowPieces, column, pitch);
    const unsigned end = is_inside(0, column) ? ::min(Pixels, problem_.pixels - first_pixel) * kRowPieces : 0;
#pragma unroll 1
    for (unsigned i = threadIdx.x; i < end; i += blockDim.x, from += rows * pitch) {
      start_copy(to + kFactorBytes + i * kPiece, from, true);
    }
  }

  __device__ bool is_inside(int row, int column) const {
    return first_pixel + row < problem_.pixels && first_filter + column < problem_.filters;
  }

  // If quantized, what brings the layer's own sums to the shortcut's scale, whose products are then added to them.
  __device__ float ratio(int column) const {
    return __fdividef(table(0, 1)[column], table(1, 1)[column] * shortcut_weight());
  }

  template <int Count>
  __device__ Factors<Count> factors(int column) const {
    const bool has_shortcut = problem_.source_count > 1;
    const auto own = load<Count>(table(0, 0), column), more = load<Count>(table(1, 0), column, has_shortcut);
    const auto scales = load<Count>(table(has_shortcut, 1), column, kIsQuantized);
    const float weight = kIsQuantized && has_shortcut ? shortcut_weight() : 1;
    Factors<Count> found;
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      found.scales[i] = kIsQuantized ? scales[i] * weight : 1;
      found.biases[i] = fmaf(more[i], weight, own[i]);
    }
    return found;
  }

  // Stores `Count` consecutive filters of one pixel.
  template <int Count>
  __device__ void finish(const Sum (&sums)[Count], const Factors<Count>& factors, int row, int column) const {
    if (!is_inside(row, column)) return;
    const T* residual = reinterpret_cast<const T*>(shared_ + kFactorBytes) + row * Filters + column;
    float values[Count];
#pragma unroll
    for (int i = 0; i < Count; ++i) values[i] = fmaf(float(sums[i]), factors.scales[i], factors.biases[i]);
    if constexpr (kIsQuantized) {
      Bytes<Count> quantized{};
      if (stages_residual(problem_)) copy_vector<Bytes<Count>>(&quantized, residual);
      problem_.requantizer.template finish<T>(values, quantized, first_pixel + row, first_filter + column);
    } else {
      activate(values, problem_.activation, [&] {
        if (!stages_residual(problem_)) return;
        const auto more = load<Count>(residual, 0);
#pragma unroll
        for (int i = 0; i < Count; ++i) values[i] += more[i];
      });
      store(static_cast<T*>(problem_.requantizer.y), index(row, column, problem_.requantizer.y_pitch),
            values);
    }
  }

  const int first_pixel, first_filter;

 private:
  __device__ int index(int row, int column, int pitch) const {
    return (first_pixel + row) * pitch + first_filter + column;
  }
  __device__ const Factor* table(int source, int number) const {
    return reinterpret_cast<const Factor*>(shared_ + (source * kTables + number) * kTableBytes);
  }
  __device__ float shortcut_weight() const { return problem_.requantizer.requantization.residual_scale; }

  const Problem& problem_;
  char* const shared_;
};

}  // namespace wb::mma
