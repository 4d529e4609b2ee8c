// The convolution kernel for compute capability 9.0 in int8 and fp8: the epilogue for pipeline.cuh.
//
// The order of the filters leaves each lane with 16 consecutive results of every 64, so they go straight from
// its registers to memory.
#pragma once

#include "kernels/hopper/pipeline.cuh"
#include "kernels/requantize.cuh"

namespace wb::hopper {

template <class S>
class QuantizedWorker;

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

template <class S>
class QuantizedWorker : public Pipeline<S> {
  using Base = Pipeline<S>;
  using Base::bias_, Base::filter_, Base::first_row_, Base::lane, Base::problem_, Base::rank;
  using Base::kBlocks, Base::kColumns, Base::kOwned;
  using typename Base::Sum;
  using typename Base::Sums;
  using Byte = typename S::Element;

 public:
  using Base::Base;

  // With a shortcut, the layer's own sums are brought to the shortcut's scale, whose products are then added.
  __device__ void load_bias() const {
    if (threadIdx.x >= kColumns) return;
    const int filter = ::min(filter_ + int(threadIdx.x), problem_.filters - 1);
    float scale = problem_.main.scales[filter], bias = static_cast<const float*>(problem_.main.bias)[filter];
    if (problem_.shortcut.chunks) {
      const float weight = problem_.requantization.residual_scale,
                  shared = problem_.shortcut.scales[filter] * weight;
      store_shared(table(kRatios, threadIdx.x), scale / shared);
      scale = shared;
      bias += static_cast<const float*>(problem_.shortcut.bias)[filter] * weight;
    } else {
      const float gain = problem_.gains ? problem_.gains[filter] : problem_.requantization.y_scale;
      store_shared(gains() + 4 * threadIdx.x, gain);
    }
    store_shared(table(kScales, threadIdx.x), scale);
    store_shared(table(kBiases, threadIdx.x), bias);
  }

  __device__ void compute_tiles(int warp) {
    const bool leader = elect();
    const Requantizer requantizer = make_requantizer();
    await_inputs();
    this->for_each_tile(warp, [&](int row) {
      int rows[kBlocks][2];
      Bytes<16> quantized[kBoxes * kBlocks][2];
      const auto fetch = [&](int part) {
        const int filter = filter_ + column_of(part / kBlocks);
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          const int pixel = rows[part % kBlocks][i];
          quantized[part][i] = requantizer.fetch<16>(pixel, filter, pixel >= 0 && filter < problem_.filters);
        }
      };
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        rows[i / 2][i % 2] = this->output_pixel(this->position_of(row, warp, i / 2) + lane() / 4 + i % 2 * 8);
      }
#pragma unroll
      for (int part = 0; part < kFetchedAhead; ++part) fetch(part);
      Sums sums = {};
      __syncwarp();
      const bool has_next = this->has_next_tile(row), has_shortcut = problem_.shortcut.chunks;
      this->await_turn(row, warp);
      this->multiply_steps(sums, {0, 0}, problem_.main_steps, warp, leader, has_next && !has_shortcut);
      if (has_shortcut) {
        change_scale(sums);
        this->multiply_steps(sums, {0, 0}, problem_.steps - problem_.main_steps, warp, leader, has_next);
      }
      with_epilogue(requantizer, [&](const auto& finish) {
#pragma unroll
        for (int part = 0; part < kBoxes * kBlocks; ++part) {
          const int box = part / kBlocks, block = part % kBlocks;
          float values[2][16];
          scale_part(values, sums, box, block);
#pragma unroll
          for (int i = 0; i < 2; ++i) finish(values[i], quantized[part][i], rows[block][i], column_of(box));
          // The sums that are done have left room for more of the residual.
          if (part == 0) {
#pragma unroll
            for (int later = kFetchedAhead; later < kBoxes * kBlocks; ++later) fetch(later);
          }
        }
      });
    });
  }

  __device__ void compute_part(int warp) {
    constexpr int kCount = 2 * kOwned;
    static_assert(kOwned <= 8);
    const bool leader = elect();
    const Requantizer requantizer = make_requantizer();
    const int position = this->position_of(first_row_, warp, 0) + lane() / 4;
    const int rows[] = {this->output_pixel(position), this->output_pixel(position + 8)};
    const int column = column_of(rank() * kOwned / 8) + rank() * kOwned % 8 * 2, filter = filter_ + column;
    const auto inside = [&](int i) { return rows[i] >= 0 && filter < problem_.filters; };
    const Pair tap = this->first_tap();

    await_inputs();
    const Bytes<kCount> quantized[] = {requantizer.fetch<kCount>(rows[0], filter, inside(0)),
                                       requantizer.fetch<kCount>(rows[1], filter, inside(1))};
    Sums sums = {};
    __syncwarp();
    this->multiply_steps(sums, tap, this->steps_, warp, leader);
    Sum totals[kOwned][4];
    this->exchange_parts(sums, totals);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      float values[kCount];
#pragma unroll
      for (int j = 0; j < kOwned; ++j) {
        const float2 scales = load_shared_pair(table(kScales, column + 2 * j));
        const float2 biases = load_shared_pair(table(kBiases, column + 2 * j));
        values[2 * j] = fmaf(float(totals[j][2 * i]), scales.x, biases.x);
        values[2 * j + 1] = fmaf(float(totals[j][2 * i + 1]), scales.y, biases.y);
      }
      if (inside(i)) requantizer.finish<Byte>(values, quantized[i], rows[i], filter);
    }
  }

 private:
  enum : int { kBoxes = kColumns / kFilterBlock, kRows = 2 * kBlocks };
  // The parts whose residual waits in registers while the sums are made.
  static constexpr int kFetchedAhead = kBoxes * kBlocks > 2 ? 1 : kBoxes * kBlocks;
  static constexpr bool kIsFp8 = std::is_same_v<Byte, Fp8>;
  enum Table { kScales, kBiases, kRatios };

  // Pieces of four columns are dealt out so that the lanes of a quad read neighbouring ones.
  __device__ uint32_t table(Table which, unsigned column) const {
    const unsigned place = (column & ~0x3cu) | (column & 0x0c) << 2 | (column & 0x30) >> 2;
    return bias_ + 4 * (which * kColumns + place);
  }
  __device__ void read_four(float* four, Table which, int box, int first) const {
    load_shared(four, table(which, box * kFilterBlock + first) + lane() % 4 * 16);
  }
  // A layer with gains has no shortcut, so they take the place of its ratios, in their own order.
  __device__ uint32_t gains() const { return table(kRatios, 0); }
  __device__ static int column_of(int box) { return box * kFilterBlock + lane() % 4 * 16; }

  // The `i`th of a lane's 16 consecutive sums in one of its rows.
  __device__ static Sum& sum_at(Sums& sums, int box, int row, int i) {
    return sums[row / 2][32 * box + i / 2 * 4 + row % 2 * 2 + i % 2];
  }

  __device__ Requantizer make_requantizer() const {
    return {nullptr,
            nullptr,
            problem_.gains,
            problem_.residual,
            problem_.output,
            problem_.requantization,
            problem_.residual_pitch,
            problem_.output_pitch,
            problem_.activation.function};
  }

  __device__ void change_scale(Sums& sums) const {
#pragma unroll
    for (int column = 0; column < 16 * kBoxes; column += 4) {
      float ratios[4];
      read_four(ratios, kRatios, column / 16, column % 16);
#pragma unroll
      for (int i = 0; i < 4 * kRows; ++i) {
        Sum& sum = sum_at(sums, column / 16, i / 4, column % 16 + i % 4);
        sum = rescaled(sum, ratios[i % 4]);
      }
    }
  }

  // A lane's 16 filters of a box, in its two rows of a block.
  __device__ void scale_part(float (&values)[2][16], Sums& sums, int box, int block) const {
#pragma unroll
    for (int first = 0; first < 16; first += 4) {
      float scales[4], biases[4];
      read_four(scales, kScales, box, first), read_four(biases, kBiases, box, first);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        values[i / 4][first + i % 4] =
            fmaf(float(sum_at(sums, box, 2 * block + i / 4, first + i % 4)), scales[i % 4], biases[i % 4]);
      }
    }
  }

  // Calls `action` with a function that finishes 16 scaled sums. The usual epilogues have one each, with no
  // branch in it. A layer with a short sum spends most of its time there.
  template <class Action>
  __device__ void with_epilogue(const Requantizer& requantizer, const Action& action) const {
    using Values = float[16];
    const Requantization& how = problem_.requantization;
    const auto is_inside = [&](int pixel, int column) { return pixel >= 0 && filter_ + column < problem_.filters; };
    const auto write_bytes = [&](Values& values, int pixel, int column) {
      Byte* to = static_cast<Byte*>(problem_.output) + (pixel * problem_.output_pitch + filter_ + column);
      const Bytes<16> bytes = to_bytes<Byte>(values);
      if (is_inside(pixel, column)) copy_vector<Bytes<16>>(to, &bytes);
    };
    const auto clamp_and_write = [&](Values& values, int pixel, int column) {
#pragma unroll
      for (float& value : values) value = kIsFp8 ? wb::max(value, how.lowest) : value;
      write_bytes(values, pixel, column);
    };
    const bool gives_bytes = how.y_type == kTypeOf<Byte>, has_function = problem_.activation.function >= 0;
    // Rounding to uint8 does a ReLU's work, and rounding to fp8 does not.
    const bool is_plain = !has_function && (kIsFp8 ? how.highest == INFINITY : !how.clamps);
    if (gives_bytes && is_plain && !problem_.residual) {
      return action(
          [&](Values& values, const auto&, int pixel, int column) { clamp_and_write(values, pixel, column); });
    }
    if (gives_bytes && is_plain && requantizer.adds_bytes()) {
      return action([&](Values& values, const Bytes<16>& residual, int pixel, int column) {
        requantizer.add_bytes<Byte>(values, residual);
        clamp_and_write(values, pixel, column);
      });
    }
    if (!problem_.residual && !how.clamps) {
      if (how.y_type == Type::fp16 && !has_function) {
        return action(
            [&](Values& values, const auto&, int pixel, int column) { write_halves(values, pixel, filter_ + column); });
      }
      const auto activate = [&](auto function) {
        action([&](Values& values, const auto&, int pixel, int column) {
#pragma unroll
          for (int first = 0; first < 16; first += 4) {
            float own[4];
            load_shared(own, gains() + 4 * (column + first));
#pragma unroll
            for (int i = 0; i < 4; ++i) values[first + i] = fmaf(function.fast(values[first + i]), own[i], how.y_zero);
          }
          write_bytes(values, pixel, column);
        });
      };
      if (gives_bytes && !problem_.shortcut.chunks && Functions::dispatch(problem_.activation.function, activate))
        return;
    }
    action([&](Values& values, const Bytes<16>& residual, int pixel, int column) {
      const bool inside = is_inside(pixel, column);
      if (inside) requantizer.transform<Byte>(values, residual, pixel, filter_ + column);
      if (how.y_type == Type::fp16) {
        write_halves(values, pixel, filter_ + column);
      } else if (inside) {
        requantizer.write<Byte>(values, pixel, filter_ + column);
      }
    });
  }

  // Each store of a lane would fill half a sector of memory, so neighbours trade halves and fill them together.
  __device__ void write_halves(const float (&values)[16], int pixel, int filter) const {
    const bool is_odd = lane() % 2;
    uint32_t pieces[2][4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint32_t low = bits_of(Two<__half>::rounded(values[2 * i], values[2 * i + 1]));
      const uint32_t high = bits_of(Two<__half>::rounded(values[2 * i + 8], values[2 * i + 9]));
      const uint32_t traded = __shfl_xor_sync(0xffffffff, is_odd ? low : high, 1);
      pieces[0][i] = is_odd ? traded : low, pieces[1][i] = is_odd ? high : traded;
    }
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int first = filter - 8 * is_odd + 16 * i;
      __half* to = static_cast<__half*>(problem_.output) + (pixel * problem_.output_pitch + first);
      if (pixel >= 0 && first < problem_.filters)
        *reinterpret_cast<uint4*>(to) = {pieces[i][0], pieces[i][1], pieces[i][2], pieces[i][3]};
    }
  }
};

#endif

template <class Byte, int Groups, int Blocks, int Columns, int Splits, int Resident, int RowBytes = 128,
          bool InTurns = false>
Variant byte_variant() {
  using S = Shape<Byte, Groups, Blocks, Columns, Splits, RowBytes, 0, InTurns>;
  return {S::tile(), Resident, convolve<QuantizedWorker, S, Resident>};
}

template <class T>
std::vector<Candidate> quantized_candidates(const Operation& operation, Context& context) {
  return candidates(operation, context, kTypeOf<T>,
                    {byte_variant<T, 1, 1, 64, 1, 4>(), byte_variant<T, 1, 1, 128, 1, 2>(),
                     byte_variant<T, 2, 1, 64, 1, 2>(), byte_variant<T, 2, 1, 128, 1, 1>(),
                     byte_variant<T, 3, 1, 128, 1, 1>(), byte_variant<T, 4, 1, 64, 1, 1>(),
                     byte_variant<T, 4, 1, 128, 1, 1>(), byte_variant<T, 1, 1, 64, 2, 3>(),
                     byte_variant<T, 1, 1, 64, 4, 3>(), byte_variant<T, 1, 1, 64, 1, 4, 64>(),
                     byte_variant<T, 2, 1, 64, 1, 2, 64>(), byte_variant<T, 3, 1, 64, 1, 2, 64>(),
                     byte_variant<T, 3, 1, 128, 1, 1, 64>()});
}

// For layers that give each multiprocessor several tiles.
template <class T>
std::vector<Candidate> large_quantized_candidates(const Operation& operation, Context& context) {
  return candidates(operation, context, kTypeOf<T>,
                    {byte_variant<T, 2, 1, 256, 1, 1>(), byte_variant<T, 3, 1, 192, 1, 1>(),
                     byte_variant<T, 2, 1, 256, 1, 1, 128, true>(), byte_variant<T, 3, 1, 192, 1, 1, 128, true>(),
                     byte_variant<T, 3, 1, 128, 1, 1, 128, true>(), byte_variant<T, 4, 1, 128, 1, 1, 128, true>(),
                     byte_variant<T, 4, 1, 128, 1, 1, 64, true>()});
}

}  // namespace wb::hopper
