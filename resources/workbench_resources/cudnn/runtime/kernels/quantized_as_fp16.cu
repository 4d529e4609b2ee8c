// An int8 or fp8 convolution by the fastest fp16 kernel, between two conversions. Its name is "fp16 KERNEL".
//
// Some shapes suit the 8-bit kernels so badly that this wins. Quantized values are exact in fp16. They are
// scaled to below 1, so that their sums cannot overflow.
#include <map>

#include "kernels/requantize.cuh"
#include "tuning/candidates.h"
#include "tuning/validation.h"

namespace wb {
namespace {

template <class Byte>
constexpr float kUnit = std::is_same_v<Byte, Fp8> ? 1.0f / 512 : std::is_signed_v<Byte> ? 1.0f / 128 : 1.0f / 256;
constexpr int kWidth = 8, kMostTerms = 65504;
const std::string kPrefix = "fp16 ";

struct Arguments {
  Convolution layer;
  Memory memory;
  __half* halves;
  Requantizer requantizer;
};

__device__ int first_index() { return (blockIdx.x * blockDim.x + threadIdx.x) * kWidth; }

template <class Quantized>
__device__ void widen(const Quantized* from, __half* to) {
  const auto quantized = load<kWidth>(from, 0);
  float values[kWidth];
#pragma unroll
  for (int i = 0; i < kWidth; ++i) values[i] = quantized[i] * kUnit<Quantized>;
  store(to, 0, values);
}

template <class Weight>
__global__ void widen_weights(Arguments arguments) {
  await_inputs();
  const int index = first_index(), terms = arguments.layer.terms();
  if (index >= arguments.layer.filters * terms) return;
  const Weight* row =
      arguments.memory.weight<Weight>(arguments.layer.weights) + row_of_filter(index / terms) * terms;
  widen(row + index % terms, arguments.halves + index);
}

template <class Byte>
__global__ void widen_input(Arguments arguments) {
  await_inputs();
  const int index = first_index();
  if (index >= arguments.layer.inputs()) return;
  const Convolution& layer = arguments.layer;
  const int place = index / layer.channels * layer.x_pitch() + index % layer.channels;
  widen(arguments.memory.tensor<Byte>(layer.x) + place, arguments.halves + index);
}

template <class Byte, class Weight>
__global__ void rescale(Arguments arguments) {
  await_inputs();
  const Requantizer& requantizer = arguments.requantizer;
  const int index = first_index(), filter = index % arguments.layer.filters;
  if (index >= arguments.layer.outputs()) return;
  const auto sums = load<kWidth>(arguments.halves, index);
  const auto scales = load<kWidth>(requantizer.scales, filter), bias = load<kWidth>(requantizer.bias, filter);
  float values[kWidth];
#pragma unroll
  for (int i = 0; i < kWidth; ++i)
    values[i] = fmaf(sums[i] / (kUnit<Byte> * kUnit<Weight>), scales[i], bias[i]);
  const int pixel = index / arguments.layer.filters;
  requantizer.finish<Byte>(values, requantizer.fetch<kWidth>(pixel, filter, true), pixel, filter);
}

size_t aligned_halves(size_t count) { return (2 * count + 255) / 256 * 256; }

// The bare convolution in fp16, with memory of its own.
class Fp16Layer {
 public:
  explicit Fp16Layer(const Convolution& original) : layer(original) {
    layer.arithmetic = Arithmetic::fp16;
    layer.residual = kNone, layer.shortcut = nullptr, layer.activation = {}, layer.pitches = {};
    layer.x = 0, layer.y = aligned_halves(layer.inputs());
    layer.weights = 0, layer.bias = aligned_halves(size_t(layer.filters) * layer.terms());
    arena_ = allocate(layer.y + layer.output_bytes(), "a quantized layer in fp16");
    size = footprint(layer.y + layer.output_bytes());
  }

  __half* tensor(size_t offset) const { return reinterpret_cast<__half*>(arena_.get() + offset); }

  // Calls `action` while the context points at this memory, with the weights of `original`.
  template <class Action>
  void in_place_of(const Convolution& original, Context& context, const Action& action) {
    const Memory own{arena_.get(), weights_of(original, context)};
    struct Restore {
      Context& context;
      Memory memory;
      ~Restore() { context.memory = memory; }
    } restore{context, std::exchange(context.memory, own)};
    context.take_upcoming_weights();
    action();
  }

  Convolution layer;
  size_t size = 0;  // Of all that it has allocated.

 private:
  const char* weights_of(const Convolution& original, Context& context) {
    DeviceMemory& weights = weights_[original.weights];
    if (!weights) {
      const size_t bytes = layer.bias + aligned_halves(layer.filters);
      weights = allocate(bytes, "quantized weights in fp16");
      size += footprint(bytes);
      check(cudaMemsetAsync(weights.get(), 0, bytes, context.stream()), "clear a bias");
      const auto kernel = original.type() == Type::fp8 ? widen_weights<Fp8> : widen_weights<int8_t>;
      launch_each(kernel, layer.filters * layer.terms() / kWidth, context.stream(),
                  {original, context.memory, reinterpret_cast<__half*>(weights.get()), {}});
      // Kernels start to load their weights before the kernel in front of them has ended.
      check(cudaStreamSynchronize(context.stream()), "convert weights");
    }
    return weights.get();
  }

  DeviceMemory arena_;
  std::map<size_t, DeviceMemory> weights_;
};

class QuantizedAsFp16Plan : public PlanFor<Convolution> {
 public:
  QuantizedAsFp16Plan(std::shared_ptr<Fp16Layer> fp16, std::shared_ptr<Plan> inner)
      : fp16_(fp16), inner_(inner) {}

  size_t workspace_size() const override { return inner_->workspace_size(); }
  size_t own_size() const override { return fp16_->size; }
  bool uses_tensor_cores() const override { return inner_->uses_tensor_cores(); }

 private:
  void run(const Convolution& layer, Context& context) const override {
    const bool is_fp8 = layer.type() == Type::fp8;
    launch_each(is_fp8 ? widen_input<Fp8> : widen_input<uint8_t>, layer.inputs() / kWidth, context.stream(),
                {layer, context.memory, fp16_->tensor(fp16_->layer.x), {}});
    fp16_->in_place_of(layer, context, [&] { inner_->enqueue(fp16_->layer, context); });
    launch_each(
        is_fp8 ? rescale<Fp8, Fp8> : rescale<uint8_t, int8_t>, layer.outputs() / kWidth, context.stream(),
        {layer, context.memory, fp16_->tensor(fp16_->layer.y), Requantizer::of(layer, context.memory)});
    context.wrote_backwards = false;
  }

  std::shared_ptr<Fp16Layer> fp16_;
  std::shared_ptr<Plan> inner_;
};

const Convolution* suitable(const Operation& operation) {
  const auto* layer = operation.as<Convolution>();
  return layer && layer->is_quantized() && layer->terms() <= kMostTerms ? layer : nullptr;
}

std::vector<Candidate> candidates(const Operation& operation, Context& context) {
  const Convolution* layer = suitable(operation);
  if (!layer) return {};
  const auto fp16 = std::make_shared<Fp16Layer>(*layer);
  Ranking ranking;
  fp16->in_place_of(*layer, context, [&] { ranking = rank_candidates(fp16->layer, true, 0, context); });
  if (ranking.accepted.empty()) return {};
  const TimedChoice best = ranking.accepted.front();
  // The fp16 layer adds no residual, so its time says nothing of a layer that does.
  return {{kPrefix + best.choice.name,
           [=] { return std::make_shared<QuantizedAsFp16Plan>(fp16, best.choice.plan); },
           layer->residual == kNone ? best.microseconds : 0}};
}

std::shared_ptr<Plan> restore(const std::string& name, const Operation& operation, Context& context) {
  if (!suitable(operation) || name.size() <= kPrefix.size()) return nullptr;
  const auto fp16 = std::make_shared<Fp16Layer>(*suitable(operation));
  const std::shared_ptr<Plan> inner = restore_plan(name.substr(kPrefix.size()), fp16->layer, context);
  return inner ? std::make_shared<QuantizedAsFp16Plan>(fp16, inner) : nullptr;
}

}  // namespace

const Family kQuantizedAsFp16 = {"fp16", candidates, restore, true};

}  // namespace wb
