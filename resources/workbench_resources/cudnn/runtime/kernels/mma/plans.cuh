// The ways to run a convolution with the kernels that use mma.sync. A tiling is offered only where it fits
// the GPU's shared memory, of which a block has from 64 KB on.
#pragma once

#include <algorithm>

#include "core/plan.h"
#include "kernels/mma/split_k.cuh"
#include "kernels/mma/tiled.cuh"

namespace wb::mma {

template <class Worker, int Resident>
__global__ void __launch_bounds__(Worker::kThreads, Resident)
    convolve(const __grid_constant__ Problem problem) {
  extern __shared__ __align__(128) char shared[];
  Worker(problem, shared).run();
}

inline Source source_of(const Convolution& layer, const Memory& memory) {
  const int bytes = bytes_of(layer.type());
  return {memory.tensor<char>(layer.x),
          memory.weight<char>(layer.weights),
          memory.weight<char>(layer.bias),
          memory.weight<char>(layer.requantization.scales),
          layer.input,
          layer.stride,
          layer.padding,
          layer.dilation,
          Divisor::of(layer.channels / layer.groups * bytes),
          Divisor::of(layer.kernel.w),
          Divisor::of(layer.filters / layer.groups),
          unsigned(layer.x_pitch() * bytes),
          layer.terms() * bytes,
          layer.is_matrix()};
}

// All of it but what depends on the tiling and on the steps around it.
inline Problem problem_of(const Convolution& layer, bool includes_shortcut, const Memory& memory) {
  Problem problem{};
  problem.sources[problem.source_count++] = source_of(layer, memory);
  problem.requantizer = Requantizer::of(layer, memory);
  if (includes_shortcut) {
    problem.sources[problem.source_count++] = source_of(*layer.shortcut, memory);
    problem.requantizer.residual = nullptr;
  }
  problem.pixels = layer.pixels(), problem.filters = layer.filters;
  problem.lines = Divisor::of(layer.output.h), problem.line_length = Divisor::of(layer.output.w);
  problem.activation = layer.activation;
  return problem;
}

struct Tiling {
  void (*kernel)(Problem);
  int pixels, filters, threads, shared_bytes;
  bool includes_shortcut;

  int blocks(const Convolution& layer) const {
    return divide_up(layer.pixels(), pixels) * divide_up(layer.filters, filters);
  }
};

class MmaPlan : public PlanFor<Convolution> {
 public:
  MmaPlan(const Tiling& tiling, const cudaDeviceProp& device) : tiling_(tiling) {
    allow_shared_memory(reinterpret_cast<const void*>(tiling.kernel), device.sharedMemPerBlockOptin);
  }

 private:
  bool uses_tensor_cores() const override { return true; }
  bool includes_shortcut() const override { return tiling_.includes_shortcut; }

  void run(const Convolution& layer, Context& context) const override {
    Problem problem = problem_of(layer, includes_shortcut(), context.memory);
    problem.column_tiles = Divisor::of(divide_up(layer.filters, tiling_.filters));
    problem.backwards = context.turn_around();
    const auto [first, end] = context.take_upcoming_weights();
    problem.upcoming_weights = context.memory.weights + first;
    // More would push the tensors out of the cache.
    problem.upcoming_bytes = static_cast<int>(std::min<size_t>(end - first, context.device.l2CacheSize / 4));
    launch(reinterpret_cast<const void*>(tiling_.kernel),
           {tiling_.blocks(layer), tiling_.threads, 1, size_t(tiling_.shared_bytes)}, context.stream(),
           &problem);
  }

  const Tiling tiling_;
};

// Collects the candidates for one operation, whose activations are of type `T`.
template <class T>
class Tilings {
 public:
  Tilings(const Operation& operation, Context& context)
      : layer_(operation.as<Convolution>()), context_(context) {
    if (!layer_ || layer_->type() != kTypeOf<T> || !suits(*layer_)) return;
    problems_.push_back(problem_of(*layer_, false, context.memory));
    if (layer_->shortcut && suits(*layer_->shortcut) && layer_->shortcut->groups == 1) {
      problems_.push_back(problem_of(*layer_, true, context.memory));
    }
  }

  // `Resident` blocks must fit the registers of a multiprocessor.
  template <int WarpPixels, int Down, int Across, int Splits, int StepBytes, int Stages, int Resident = 1>
  Tilings& tiled() {
    using Worker = Tiled<T, WarpPixels, Down, Across, Splits, StepBytes, Stages>;
    for (const Problem& problem : problems_) {
      // A short sum leaves stages unused, and their room to more blocks.
      const int depth = std::max(problem.sources[0].depth, problem.sources[1].depth);
      const int stages = std::min(Stages, divide_up(depth, StepBytes));
      add({convolve<Worker, Resident>, Worker::kPixels, Worker::kFilters, Worker::kThreads,
           Worker::operand_bytes(problem) + std::max<int>(stages * Worker::kStageBytes, Worker::kPartBytes),
           problem.source_count > 1},
          "x" + std::to_string(StepBytes / sizeof(T)) + " warps " + std::to_string(Worker::kThreads / 32) +
              " stages " + std::to_string(Stages));
    }
    return *this;
  }

  template <int Pixels, int Filters, int Lines>
  Tilings& split() {
    using Worker = SplitK<T, Pixels, Filters, Lines>;
    constexpr int kMostWarps = 64;  // For each multiprocessor. A larger layer is better off in large tiles.
    for (const Problem& problem : problems_) {
      // Quantized sums change their scale between the two products, which one warp must do alone.
      if (sizeof(T) == 1 && problem.source_count > 1) continue;
      for (int warps = 1; warps <= Worker::kThreads / 32; warps *= 2) {
        const Tiling tiling{convolve<Worker, 1>,
                            Pixels,
                            Filters,
                            32 * warps,
                            Worker::kOperandBytes + warps * Worker::kPartBytes,
                            problem.source_count > 1};
        if (warps > divide_up(problem.sources[0].depth, Worker::kLine) ||
            tiling.blocks(*layer_) > kMostWarps * context_.device.multiProcessorCount / warps) {
          break;
        }
        add(tiling, " splits " + std::to_string(warps) + " lines " + std::to_string(Lines));
      }
    }
    return *this;
  }

  std::vector<Candidate> candidates;

 private:
  // Offsets into the weights have 32 bits.
  static bool suits(const Convolution& layer) {
    const int64_t weight_bytes = int64_t{layer.filters + kFilterBlock} * layer.terms() * sizeof(T);
    return layer.channels / layer.groups * sizeof(T) % kPiece == 0 &&
           layer.filters * sizeof(T) % kPiece == 0 && weight_bytes <= UINT32_MAX;
  }

  void add(const Tiling& tiling, const std::string& details) {
    const cudaDeviceProp& device = context_.device;
    if (size_t(tiling.shared_bytes) > device.sharedMemPerBlockOptin) return;
    if (tiling.filters >= layer_->filters + kFilterBlock || !layer_->has_whole_groups(tiling.filters)) return;
    candidates.push_back({"mma " + std::to_string(tiling.pixels) + "x" + std::to_string(tiling.filters) +
                              details + (tiling.includes_shortcut ? " with shortcut" : ""),
                          [tiling, &device] { return std::make_shared<MmaPlan>(tiling, device); }});
  }

  const Convolution* layer_;
  Context& context_;
  std::vector<Problem> problems_;  // Without the shortcut, and with it.
};

template <class T>
std::vector<Candidate> float_candidates(const Operation& operation, Context& context) {
  return Tilings<T>(operation, context)
      .template tiled<32, 4, 1, 1, 64, 3>()
      .template tiled<64, 2, 2, 1, 64, 3>()
      .template tiled<16, 2, 1, 1, 128, 4>()
      .template split<32, 32, 1>()
      .template split<32, 32, 2>()
      .template split<16, 32, 1>()
      .template split<16, 16, 1>()
      .template split<16, 16, 3>()
      .candidates;
}

template <class Byte>
std::vector<Candidate> quantized_candidates(const Operation& operation, Context& context) {
  return Tilings<Byte>(operation, context)
      .template tiled<32, 4, 1, 1, 64, 3, 4>()
      .template tiled<32, 2, 2, 1, 64, 3, 4>()
      .template tiled<32, 2, 2, 1, 128, 2, 3>()
      .template tiled<48, 2, 2, 1, 128, 3>()
      .template tiled<48, 1, 2, 2, 128, 4>()
      .template tiled<64, 2, 2, 1, 128, 3>()
      .template split<32, 32, 1>()
      .template split<16, 32, 1>()
      .candidates;
}

}  // namespace wb::mma
