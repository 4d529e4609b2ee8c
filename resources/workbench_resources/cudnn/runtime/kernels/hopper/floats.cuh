// The convolution kernel for compute capability 9.0 in fp16 and bf16: the epilogue for pipeline.cuh.
//
// The fp32 sums start from the bias. Tensor cores leave each lane with pairs of columns, so the results pass
// through shared memory, where they meet the residual, and go to global memory in whole lines.
#pragma once

#include "kernels/activations.cuh"
#include "kernels/hopper/pipeline.cuh"

namespace wb::hopper {

template <class S>
class FloatWorker;

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

template <class S>
class FloatWorker : public Pipeline<S> {
  using Base = Pipeline<S>;
  using Base::bias_, Base::filter_, Base::first_row_, Base::lane, Base::problem_, Base::rank, Base::results_;
  using Base::kBlocks, Base::kColumns, Base::kOwned, Base::kWarpRows;
  using typename Base::Sums;
  using T = typename S::Element;

 public:
  using Base::Base;

  __device__ void load_bias() const {
    const int filter = filter_ + threadIdx.x;
    if (threadIdx.x >= kColumns) return;
    const bool counts = rank() == 0 && filter < problem_.filters;
    const T *own = static_cast<const T*>(problem_.main.bias),
            *more = static_cast<const T*>(problem_.shortcut.bias);
    store_shared(bias_ + 4 * threadIdx.x,
                 element(own, filter, counts) + element(more, filter, counts && more));
  }

  __device__ void compute_tiles(int warp) {
    const bool leader = elect();
    Sums sums;
    this->for_each_tile(warp, [&](int row) {
      int rows[kBlocks];
#pragma unroll
      for (int block = 0; block < kBlocks; ++block) {
        rows[block] = this->output_pixel(this->position_of(row, warp, block) + lane() % kWarpRows);
      }
      start_from_bias(sums);
      if (row < first_row_ + Base::kTurns * problem_.row_stride) await_inputs();
      fetch_residual(warp, rows, 0);
      this->await_turn(row, warp);
      this->multiply_steps(sums, {0, 0}, this->steps_, warp, leader, this->has_next_tile(row));
#pragma unroll
      for (int first = 0; first < kColumns; first += kStaged) finish_columns(sums, warp, rows, first);
    });
  }

  __device__ void compute_part(int warp) {
    const bool leader = elect();
    const int position = this->position_of(first_row_, warp, 0) + lane() / 4;
    const int rows[] = {this->output_pixel(position), this->output_pixel(position + 8)};
    const int filter = filter_ + rank() * kOwned * 8 + lane() % 4 * 2;
    const auto inside = [&](int i, int row) { return rows[row] >= 0 && filter + 8 * i < problem_.filters; };
    const auto pair = [&](int i, int row, int pitch) { return (rows[row] * pitch + filter + 8 * i) / 2; };
    const Pair tap = this->first_tap();

    Sums sums;
    start_from_bias(sums);
    await_inputs();
    uint32_t residuals[kOwned][2] = {};
#pragma unroll
    for (int i = 0; i < 2 * kOwned; ++i) {
      if (problem_.residual && inside(i / 2, i % 2)) {
        residuals[i / 2][i % 2] = __ldcg(static_cast<const uint32_t*>(problem_.residual) +
                                         pair(i / 2, i % 2, problem_.residual_pitch));
      }
    }
    __syncwarp();
    this->multiply_steps(sums, tap, this->steps_, warp, leader);
    float totals[kOwned][4];
    this->exchange_parts(sums, totals);
    with_epilogue([&](const auto& finish, auto) {
#pragma unroll
      for (int i = 0; i < 2 * kOwned; ++i) {
        const uint32_t bits = finish(totals[i / 2] + i % 2 * 2, residuals[i / 2][i % 2]);
        if (inside(i / 2, i % 2))
          static_cast<uint32_t*>(problem_.output)[pair(i / 2, i % 2, problem_.output_pitch)] = bits;
      }
    });
  }

 private:
  static constexpr int kStaged = S::tile().staged_columns, kBox = 64;
  // Adding -0 changes nothing, so the compiler leaves it out.
  static constexpr uint32_t kNoResidual = 0x80008000;

  __device__ void start_from_bias(Sums& sums) const {
#pragma unroll
    for (int i = 0; i < kColumns / 2; i += 4) {
      const float2 bias = load_shared_pair(bias_ + 8 * (i + lane() % 4));
#pragma unroll
      for (auto& block : sums) block[i] = block[i + 2] = bias.x, block[i + 1] = block[i + 3] = bias.y;
    }
    this->pin_all(sums);
  }

  // Calls `action` with a function that makes the bits of two results from their sums and their residual, and
  // with whether there can be a residual, as a type.
  template <class Action>
  __device__ void with_epilogue(const Action& action) const {
    const auto apply = [&](auto function) {
      using Function = decltype(function);
      const auto finish = [&](const float* two, uint32_t residual) {
        const float2 more = Two<T>::widened(residual);
        const auto one = [&](float sum, float own) {
          return Function::kPrecedesResidual ? function.fast(sum) + own : function.fast(sum + own);
        };
        return bits_of(Two<T>::rounded(one(two[0], more.x), one(two[1], more.y)));
      };
      action(finish, std::bool_constant < Function::kFollowsResidual || Function::kPrecedesResidual > {});
    };
    if (Functions::dispatch(problem_.activation.function, apply)) return;
    const auto lowest = Two<T>::rounded(problem_.activation.lowest, problem_.activation.lowest);
    const auto highest = Two<T>::rounded(problem_.activation.highest, problem_.activation.highest);
    const auto clamp = [&](const float* two, uint32_t residual) {
      const float2 more = Two<T>::widened(residual);
      return bits_of(
          __hmin2_nan(__hmax2_nan(Two<T>::rounded(two[0] + more.x, two[1] + more.y), lowest), highest));
    };
    action(clamp, std::true_type{});
  }

  // Each warp passes its results through shared memory of its own, which first holds the residual, so that
  // global memory sees whole lines. This is where 8 columns of a row are, swizzled against bank conflicts.
  __device__ uint32_t piece_at(int warp, int block, int row, int column) const {
    const int box = (warp * kBlocks + block) * (kStaged / kBox) + column / kBox;
    return results_ + (box * kWarpRows + row) * 2 * kBox + (column % kBox / 8 ^ row % 8) * 16;
  }

  // Calls `action` with the shared address and the index of each piece that this lane moves, of the
  // staged columns from `first` on, in a tensor of that pitch. Lane i holds the pixel of row i.
  template <class Action>
  __device__ void for_each_piece(int warp, const int (&rows)[kBlocks], int first, int pitch,
                                 const Action& action) const {
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
#pragma unroll
      for (int pass = 0; pass < 4; ++pass) {
        const int row = 4 * pass + lane() / 8, pixel = __shfl_sync(0xffffffff, rows[block], row);
#pragma unroll
        for (int box = 0; box < kStaged / kBox; ++box) {
          const int column = box * kBox + lane() % 8 * 8, filter = filter_ + first + column;
          action(piece_at(warp, block, row, column), pixel * pitch + filter,
                 pixel >= 0 && filter < problem_.filters);
        }
      }
    }
  }

  __device__ void fetch_residual(int warp, const int (&rows)[kBlocks], int first) const {
    if (!problem_.residual) return;
    for_each_piece(warp, rows, first, problem_.residual_pitch, [&](uint32_t piece, int at, bool inside) {
      if (inside) start_copy(piece, static_cast<const T*>(problem_.residual) + at, true);
    });
  }

  template <bool HasResidual, class Finish>
  __device__ void stage(const Sums& sums, int warp, int first, const Finish& finish) const {
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
#pragma unroll
      for (int column = 0; column < kStaged; column += 16) {
        if (Functions::kCount > 0 && column % 64 == 32 && filter_ + first + column >= problem_.filters) break;
        const uint32_t piece = piece_at(warp, block, lane() % 16, column + lane() / 16 * 8);
        uint32_t pairs[4] = {kNoResidual, kNoResidual, kNoResidual, kNoResidual};
        if (HasResidual) load_matrices(pairs, piece);
#pragma unroll
        for (int i = 0; i < 4; ++i) pairs[i] = finish(sums[block] + (first + column) / 2 + 2 * i, pairs[i]);
        store_matrices(piece, pairs);
      }
    }
  }

  __device__ void finish_columns(const Sums& sums, int warp, const int (&rows)[kBlocks], int first) const {
    if (first > 0) fetch_residual(warp, rows, first);
    commit_copies();
    wait_for_copies<0>();
    __syncwarp();
    with_epilogue([&](const auto& finish, auto can_have_residual) {
      if constexpr (decltype(can_have_residual)::value) {
        if (problem_.residual) return stage<true>(sums, warp, first, finish);
      }
      stage<false>(sums, warp, first, finish);
    });
    __syncwarp();
    for_each_piece(warp, rows, first, problem_.output_pitch, [&](uint32_t piece, int at, bool inside) {
      uint32_t bits[4];
      load_shared(bits, piece);
      T* to = static_cast<T*>(problem_.output) + at;
      if (inside) *reinterpret_cast<uint4*>(to) = {bits[0], bits[1], bits[2], bits[3]};
    });
  }
};

#endif

// A lean variant stages only some of its columns at a time, which leaves room for deeper rings.
template <class T, int Groups, int Blocks, int Columns, int Splits, int Resident, int Staged = Columns,
          int RowBytes = 128, bool InTurns = false>
Variant float_variant() {
  using S = Shape<T, Groups, Blocks, Columns, Splits, RowBytes, Staged, InTurns>;
  return {S::tile(), Resident, convolve<FloatWorker, S, Resident>};
}

template <class T>
std::vector<Candidate> float_candidates(const Operation& operation, Context& context) {
  return candidates(operation, context, kTypeOf<T>,
                    {float_variant<T, 1, 1, 64, 1, 4>(), float_variant<T, 1, 1, 128, 1, 3>(),
                     float_variant<T, 2, 1, 64, 1, 3>(), float_variant<T, 2, 1, 128, 1, 2>(),
                     float_variant<T, 2, 1, 256, 1, 1>(), float_variant<T, 3, 1, 64, 1, 2>(),
                     float_variant<T, 3, 1, 128, 1, 1>(), float_variant<T, 4, 1, 64, 1, 1>(),
                     float_variant<T, 2, 2, 128, 1, 1>(), float_variant<T, 2, 1, 256, 1, 1, 64>(),
                     float_variant<T, 3, 1, 192, 1, 1, 64>(), float_variant<T, 2, 2, 128, 1, 1, 64>(),
                     float_variant<T, 1, 1, 64, 2, 3>(), float_variant<T, 1, 1, 64, 4, 3>(),
                     float_variant<T, 1, 1, 64, 8, 3>(), float_variant<T, 2, 1, 128, 2, 1>(),
                     float_variant<T, 2, 1, 64, 1, 3, 64, 64>(), float_variant<T, 3, 1, 64, 1, 2, 64, 64>(),
                     float_variant<T, 2, 1, 128, 1, 2, 128, 64>()});
}

// For layers that give each multiprocessor several tiles.
template <class T>
std::vector<Candidate> large_float_candidates(const Operation& operation, Context& context) {
  return candidates(operation, context, kTypeOf<T>,
                    {float_variant<T, 2, 2, 128, 1, 1, 64, 128, true>(),
                     float_variant<T, 2, 1, 256, 1, 1, 64, 128, true>(),
                     float_variant<T, 3, 1, 192, 1, 1, 64, 128, true>(),
                     float_variant<T, 4, 1, 128, 1, 1, 128, 128, true>(),
                     float_variant<T, 3, 2, 64, 1, 1, 64, 128, true>(),
                     float_variant<T, 2, 1, 192, 1, 1>()});
}

}  // namespace wb::hopper
