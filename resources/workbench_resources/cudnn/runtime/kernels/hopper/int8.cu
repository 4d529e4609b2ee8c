// The convolution kernel for compute capability 9.0 in int8.
//
// The order of the filters leaves each lane with 16 consecutive results of every 64, so they go straight from
// its registers to memory.
#include "kernels/hopper/pipeline.cuh"
#include "kernels/requantize.cuh"

namespace wb::hopper {
namespace {

template <class S>
class Int8Worker;

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

template <class S>
class Int8Worker : public Pipeline<S> {
  using Base = Pipeline<S>;
  using Base::bias_, Base::filter_, Base::first_row_, Base::lane, Base::problem_, Base::rank;
  using Base::kBlocks, Base::kColumns, Base::kOwned;
  using typename Base::Sums;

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
    }
    store_shared(table(kScales, threadIdx.x), scale);
    store_shared(table(kBiases, threadIdx.x), bias);
  }

  __device__ void compute_tiles(int warp) {
    const bool leader = elect();
    const Requantizer requantizer = make_requantizer();
    await_inputs();
#pragma unroll 1
    for (int row = first_row_; row < problem_.row_tiles; row += problem_.row_stride) {
      int rows[kRows];
      Requantizer::Bytes<16> quantized[kBoxes][kRows];
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        rows[i] = this->output_pixel(this->position_of(row, warp, i / 2) + lane() / 4 + i % 2 * 8);
#pragma unroll
        for (int box = 0; box < kBoxes; ++box) {
          const int filter = filter_ + column_of(box);
          quantized[box][i] =
              requantizer.fetch<16>(rows[i], filter, rows[i] >= 0 && filter < problem_.filters);
        }
      }
      Sums sums = {};
      __syncwarp();
      this->multiply_steps(sums, {0, 0}, problem_.main_steps, warp / 4, leader);
      if (problem_.shortcut.chunks) {
        change_scale(sums);
        this->multiply_steps(sums, {0, 0}, problem_.steps - problem_.main_steps, warp / 4, leader);
      }
#pragma unroll
      for (int box = 0; box < kBoxes; ++box) finish_box(sums, box, rows, quantized[box], requantizer);
    }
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
    const Requantizer::Bytes<kCount> quantized[] = {requantizer.fetch<kCount>(rows[0], filter, inside(0)),
                                                    requantizer.fetch<kCount>(rows[1], filter, inside(1))};
    Sums sums = {};
    __syncwarp();
    this->multiply_steps(sums, tap, this->steps_, warp / 4, leader);
    int totals[kOwned][4];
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
      if (inside(i)) requantizer.finish(values, quantized[i], rows[i], filter);
    }
  }

 private:
  enum : int { kBoxes = kColumns / kFilterBlock, kRows = 2 * kBlocks };
  enum Table { kScales, kBiases, kRatios };

  // Pieces of four columns are dealt out so that the lanes of a quad read neighbouring ones.
  __device__ uint32_t table(Table which, unsigned column) const {
    const unsigned place = (column & ~0x3cu) | (column & 0x0c) << 2 | (column & 0x30) >> 2;
    return bias_ + 4 * (which * kColumns + place);
  }
  __device__ void read_four(float* four, Table which, int box, int first) const {
    load_shared(four, table(which, box * kFilterBlock + first) + lane() % 4 * 16);
  }
  __device__ static int column_of(int box) { return box * kFilterBlock + lane() % 4 * 16; }

  // The `i`th of a lane's 16 consecutive sums in one of its rows.
  __device__ static int& sum_at(Sums& sums, int box, int row, int i) {
    return sums[row / 2][32 * box + i / 2 * 4 + row % 2 * 2 + i % 2];
  }

  __device__ Requantizer make_requantizer() const {
    return {nullptr,
            nullptr,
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
        int& sum = sum_at(sums, column / 16, i / 4, column % 16 + i % 4);
        sum = __float2int_rn(float(sum) * ratios[i % 4]);
      }
    }
  }

  __device__ void finish_box(Sums& sums, int box, const int (&rows)[kRows],
                             const Requantizer::Bytes<16> (&quantized)[kRows],
                             const Requantizer& requantizer) const {
    float values[kRows][16];
#pragma unroll
    for (int first = 0; first < 16; first += 4) {
      float scales[4], biases[4];
      read_four(scales, kScales, box, first), read_four(biases, kBiases, box, first);
#pragma unroll
      for (int i = 0; i < 4 * kRows; ++i) {
        values[i / 4][first + i % 4] =
            fmaf(float(sum_at(sums, box, i / 4, first + i % 4)), scales[i % 4], biases[i % 4]);
      }
    }
    const int filter = filter_ + column_of(box);
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      if (rows[i] >= 0 && filter < problem_.filters)
        requantizer.finish(values[i], quantized[i], rows[i], filter);
    }
  }
};

#endif

template <int Groups, int Blocks, int Columns, int Splits, int Resident, int RowBytes = 128>
Variant variant() {
  using S = Shape<uint8_t, Groups, Blocks, Columns, Splits, RowBytes, 0>;
  return {S::tile(), Resident, convolve<Int8Worker, S, Resident>};
}

std::vector<Candidate> int8_candidates(const Operation& operation, Context& context) {
  return candidates(operation, context, Type::uint8,
                    {variant<1, 1, 64, 1, 4>(), variant<1, 1, 128, 1, 2>(), variant<2, 1, 64, 1, 2>(),
                     variant<2, 1, 128, 1, 1>(), variant<3, 1, 128, 1, 1>(), variant<4, 1, 64, 1, 1>(),
                     variant<4, 1, 128, 1, 1>(), variant<1, 1, 64, 2, 3>(), variant<1, 1, 64, 4, 3>(),
                     variant<1, 1, 64, 1, 4, 64>(), variant<2, 1, 64, 1, 2, 64>(),
                     variant<3, 1, 64, 1, 2, 64>(), variant<3, 1, 128, 1, 1, 64>()});
}

}  // namespace
}  // namespace wb::hopper

const wb::Family wb::kHopperInt8 = {"hopper", hopper::int8_candidates, nullptr, false};
