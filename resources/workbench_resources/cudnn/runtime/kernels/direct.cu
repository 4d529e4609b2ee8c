// The reference kernel for each operation, and the epilogue for libraries that leave it out.
//
// One thread computes one output, in the plainest way. Tuning validates every other kernel against these, and
// they run any layer that no other kernel accepts.
#include "core/plan.h"
#include "core/shapes.h"
#include "kernels/primitives.cuh"
#include "kernels/recurrent/direct.cuh"
#include "kernels/requantize.cuh"

namespace wb {
namespace {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
__device__ bool is_compiled_for_hopper = true;
#else
__device__ bool is_compiled_for_hopper = false;
#endif

template <class Layer>
struct Arguments {
  Layer layer;
  Memory memory;
  int count, stride;
  void* workspace;  // For the epilogue, the bare sums.
  Requantizer requantizer;

  // The output that this thread starts at, or -1.
  __device__ int index() const {
    const int64_t index = int64_t{blockIdx.x * blockDim.x + threadIdx.x} * stride;
    return index < count ? static_cast<int>(index) : -1;
  }
};

template <class Sum, class X, class W>
__device__ Sum sum_of(const Convolution& layer, const Memory& memory, int index, int row) {
  const int filter = index % layer.filters, pixel = index / layer.filters;
  const int image = pixel / (layer.output.h * layer.output.w);
  const int top = pixel / layer.output.w % layer.output.h * layer.stride.h - layer.padding.h;
  const int left = pixel % layer.output.w * layer.stride.w - layer.padding.w;
  const int channels = layer.channels / layer.groups, group = filter / (layer.filters / layer.groups);
  const int next_tap = layer.is_depthwise() ? layer.filters : channels;
  const W* weights =
      memory.weight<W>(layer.weights) + size_t(row) * (layer.is_depthwise() ? 1 : layer.terms());

  Sum total = 0;
  for (int r = 0; r < layer.kernel.h; ++r) {
    for (int s = 0; s < layer.kernel.w; ++s, weights += next_tap) {
      const int h = top + r * layer.dilation.h, w = left + s * layer.dilation.w;
      if (h < 0 || h >= layer.input.h || w < 0 || w >= layer.input.w) continue;
      const int place = (image * layer.input.h + h) * layer.input.w + w;
      const X* x = memory.tensor<X>(layer.x) + place * layer.x_pitch() + group * channels;
      Sum sum = 0;
      for (int c = 0; c < channels; ++c) sum += static_cast<Sum>(x[c]) * static_cast<Sum>(weights[c]);
      total += sum;
    }
  }
  return total;
}

// Adds the bias and the residual to the sums of consecutive filters, and stores their activations.
template <class T, int Width, class Sums>
__device__ void finish(const Convolution& layer, const Memory& memory, const Sums& sums, int pixel,
                       int filter) {
  const auto bias = load<Width>(memory.weight<T>(layer.bias), filter);
  const auto residual = load<Width>(memory.tensor<T>(layer.residual), pixel * layer.residual_pitch() + filter,
                                    layer.residual != kNone);
  ComputeType<T> results[Width];
#pragma unroll
  for (int i = 0; i < Width; ++i) results[i] = sums[i] + bias[i];
  activate<true>(results, layer.activation, [&] {
#pragma unroll
    for (int i = 0; i < Width; ++i) results[i] += residual[i];
  });
  store(memory.tensor<T>(layer.y), pixel * layer.y_pitch() + filter, results);
}

template <class T>
__global__ void convolve(Arguments<Convolution> arguments) {
  await_inputs();
  const Convolution& layer = arguments.layer;
  const Memory& memory = arguments.memory;
  const int index = arguments.index(), pixel = index / layer.filters, filter = index % layer.filters;
  if (index < 0) return;
  const ComputeType<T> sums[] = {sum_of<ComputeType<T>, T, T>(layer, memory, index, filter)};
  finish<T, 1>(layer, memory, sums, pixel, filter);
}

template <class Byte, class Weight>
__global__ void convolve_quantized(Arguments<Convolution> arguments) {
  await_inputs();
  const Requantizer& requantizer = arguments.requantizer;
  const int index = arguments.index(), pixel = index / arguments.layer.filters,
            filter = index % arguments.layer.filters;
  if (index < 0) return;
  const auto sum =
      sum_of<SumType<Byte>, Byte, Weight>(arguments.layer, arguments.memory, index, row_of_filter(filter));
  float values[] = {fmaf(static_cast<float>(sum), requantizer.scales[filter], requantizer.bias[filter])};
  requantizer.finish<Byte, true>(values, requantizer.fetch<1>(pixel, filter, true), pixel, filter);
}

__global__ void convolve_and_pool(Arguments<Stem> arguments) {
  await_inputs();
  const Stem& stem = arguments.layer;
  const Convolution& layer = stem.layer;
  const Requantizer& requantizer = arguments.requantizer;
  const int index = arguments.index(), pixel = index / layer.filters, filter = index % layer.filters;
  if (index < 0) return;
  float largest[] = {-INFINITY};
  for (int tap = 0; tap < 9; ++tap) {
    const int h = pixel / stem.pooled.w % stem.pooled.h * 2 - stem.pool_padding.h + tap / 3;
    const int w = pixel % stem.pooled.w * 2 - stem.pool_padding.w + tap % 3;
    if (h < 0 || h >= layer.output.h || w < 0 || w >= layer.output.w) continue;
    const int own = (pixel / stem.pooled.w / stem.pooled.h * layer.output.h + h) * layer.output.w + w;
    const int sum = sum_of<int, uint8_t, int8_t>(layer, arguments.memory, own * layer.filters + filter,
                                                 row_of_filter(filter));
    largest[0] = fmaxf(largest[0], fmaf(float(sum), requantizer.scales[filter], requantizer.bias[filter]));
  }
  requantizer.finish<uint8_t, true>(largest, {}, pixel, filter);
}

template <class T, int Width>
__global__ void epilogue(Arguments<Convolution> arguments) {
  await_inputs();
  const Convolution& layer = arguments.layer;
  const int index = arguments.index();
  if (index < 0) return;
  const auto sums = load<Width>(static_cast<const T*>(arguments.workspace), index);
  finish<T, Width>(layer, arguments.memory, sums, index / layer.filters, index % layer.filters);
}

template <class T>
__global__ void multiply(Arguments<Product> arguments) {
  await_inputs();
  const Product& layer = arguments.layer;
  const Memory& memory = arguments.memory;
  const int index = arguments.index();
  if (index < 0) return;
  const int row = index / layer.columns % layer.rows, matrix = index / layer.columns / layer.rows;
  const T* a = memory.tensor<T>(layer.a.offset) + matrix * layer.a.next_matrix + row * layer.a.next_row;
  const T* b = memory.tensor<T>(layer.b.offset) + matrix * layer.b.next_matrix +
               index % layer.columns * layer.b.next_column;
  ComputeType<T> total = 0;
  for (int i = 0; i < layer.depth; ++i) {
    total += element(a, i * layer.a.next_column) * element(b, i * layer.b.next_row);
  }
  memory.tensor<T>(layer.y)[index] = static_cast<T>(total);
}

template <class T>
__global__ void attend(Arguments<Attention> arguments) {
  await_inputs();
  const Attention& layer = arguments.layer;
  const Memory& memory = arguments.memory;
  const int index = arguments.index();
  if (index < 0) return;
  const auto along = [&](int distance, int size) { return size > 1 ? index / distance % size : 0; };
  const int batch = along(layer.y.next_batch, layer.batch), head = along(layer.y.next_head, layer.heads);
  const int query = along(layer.y.next_row, layer.queries);
  const auto at = [&](const Heads& x, int row) { return x.start(batch, head) + row * x.next_row; };
  const T* q = memory.tensor<T>(layer.q.offset) + at(layer.q, query);
  const float* mask = layer.mask_in(memory);
  const int mask_row = layer.mask.start(layer.mask_batch(batch), head) + query * layer.mask.next_row;

  float largest = -FLT_MAX, weights = 0, total = 0;
  for (int key = 0; key < layer.keys; ++key) {
    const T* k = memory.tensor<T>(layer.k.offset) + at(layer.k, key);
    float score = 0;
    for (int i = 0; i < layer.depth; ++i) score += element(q, i) * element(k, i);
    score = score * layer.scale + element(mask, mask_row + layer.place_of_key(key), mask != nullptr);
    const float next = fmaxf(largest, score), fade = expf(largest - next), weight = expf(score - next);
    const float value = element(memory.tensor<T>(layer.v.offset), at(layer.v, key) + index % layer.depth);
    largest = next, weights = weights * fade + weight, total = total * fade + weight * value;
  }
  const T result = static_cast<T>(layer.zeroes_masked_rows && !(weights > 0) ? 0 : total / weights);
  const auto [gains, zero, type] = layer.quantization;
  if (gains == kNone) return void(memory.tensor<T>(layer.y.offset)[index] = result);
  const float gain = memory.weight<float>(gains)[head * layer.depth + index % layer.depth];
  const float scaled[] = {fmaf(static_cast<float>(result), gain, zero)};
  type == Type::fp8 ? store_quantized(memory.tensor<Fp8>(layer.y.offset) + index, scaled)
                    : store_quantized(memory.tensor<uint8_t>(layer.y.offset) + index, scaled);
}

// Stage 0 leaves the means in the workspace, stage 1 the hidden units after them, and stage 2 gives the
// outputs.
template <class T, int Stage>
__global__ void squeeze_excite(Arguments<SqueezeExcite> arguments) {
  await_inputs();
  const SqueezeExcite& layer = arguments.layer;
  const Memory& memory = arguments.memory;
  const int index = arguments.index(), channels = layer.channels, hidden = layer.hidden;
  if (index < 0) return;
  float *means = static_cast<float*>(arguments.workspace), *units = means + layer.batch * channels;
  const T* x = memory.tensor<T>(layer.x);
  float total[1] = {};
  if constexpr (Stage == 0) {
    x += index / channels * layer.pixels * channels + index % channels;
    for (int pixel = 0; pixel < layer.pixels; ++pixel) total[0] += element(x, pixel * channels);
    means[index] = total[0] / layer.pixels;
  } else if constexpr (Stage == 1) {
    const T* weights = memory.weight<T>(layer.first) + index % hidden * channels;
    total[0] = memory.weight<float>(layer.first_bias)[index % hidden];
    for (int i = 0; i < channels; ++i) total[0] += element(weights, i) * means[index / hidden * channels + i];
    activate<true>(total, layer.activation);
    units[index] = total[0];
  } else {
    const T* weights = memory.weight<T>(layer.second) + index % channels;
    units += index / channels / layer.pixels * hidden;
    total[0] = memory.weight<float>(layer.second_bias)[index % channels];
    for (int i = 0; i < hidden; ++i) total[0] += element(weights, i * channels) * units[i];
    activate<true>(total, layer.gate);
    memory.tensor<T>(layer.y)[index] = static_cast<T>(element(x, index) * total[0]);
  }
}

template <class Layer>
void enqueue_kernel(void (*kernel)(Arguments<Layer>), const Layer& layer, int stride, Context& context,
                    void* workspace = nullptr, const Requantizer& requantizer = {}) {
  const int count = footprint_of(layer).output.count;
  launch_each(kernel, (count - 1) / stride + 1, context.stream(),
              {layer, context.memory, count, stride, workspace, requantizer});
  context.wrote_backwards = false;
}

template <class T>
void enqueue_stages(const SqueezeExcite& layer, int stride, Context& context) {
  const int means = layer.batch * layer.channels, units = layer.batch * layer.hidden;
  launch_each(squeeze_excite<T, 0>, means, context.stream(),
              {layer, context.memory, means, 1, context.workspace(), {}});
  launch_each(squeeze_excite<T, 1>, units, context.stream(),
              {layer, context.memory, units, 1, context.workspace(), {}});
  enqueue_kernel(squeeze_excite<T, 2>, layer, stride, context, context.workspace());
}

class DirectPlan : public Plan {
 public:
  explicit DirectPlan(size_t workspace_size) : workspace_size_(workspace_size) {}

 private:
  size_t workspace_size() const override { return workspace_size_; }
  bool uses_tensor_cores() const override { return false; }
  void enqueue(const Operation& operation, Context& context) const override {
    enqueue_direct(operation, 1, context);
  }

  const size_t workspace_size_;
};

std::vector<Candidate> candidates(const Operation& operation, Context&) {
  return {
      {"direct", [size = direct_workspace_size(operation)] { return std::make_shared<DirectPlan>(size); }}};
}

}  // namespace

const Family kDirect = {"direct", candidates, nullptr, false};

int compiled_capability() { return ptx_version(reinterpret_cast<const void*>(convolve<float>)); }

bool has_hopper_kernels(const Context& context) {
  if (context.device.major != 9 || context.device.minor != 0) return false;
  bool compiled = false;
  check(cudaMemcpyFromSymbol(&compiled, is_compiled_for_hopper, sizeof compiled), "load the kernels");
  return compiled;
}

size_t direct_workspace_size(const Operation& operation) {
  if (const auto* layer = operation.as<SqueezeExcite>())
    return sizeof(float) * layer->batch * (layer->channels + layer->hidden);
  const auto* layer = operation.as<Recurrence>();
  return layer ? layer->states() * sizeof(float) : 0;
}

void enqueue_direct(const Operation& operation, int stride, Context& context) {
  if (const auto* layer = operation.as<Recurrence>()) return enqueue_time_steps(*layer, context);
  if (const auto* stem = operation.as<Stem>()) {
    return enqueue_kernel(convolve_and_pool, *stem, stride, context, nullptr,
                          Requantizer::of(stem->layer, context.memory));
  }
  const bool is_half = operation.type() == Type::fp16;
  if (const auto* layer = operation.as<SqueezeExcite>()) {
    return (is_half ? enqueue_stages<__half> : enqueue_stages<__nv_bfloat16>)(*layer, stride, context);
  }
  if (const auto* layer = operation.as<Attention>()) {
    return enqueue_kernel(is_half ? attend<__half> : attend<__nv_bfloat16>, *layer, stride, context);
  }
  const auto* layer = operation.as<Convolution>();
  if (operation.is_quantized()) {
    const auto kernel =
        operation.type() == Type::fp8 ? convolve_quantized<Fp8, Fp8> : convolve_quantized<uint8_t, int8_t>;
    return enqueue_kernel(kernel, *layer, stride, context, nullptr, Requantizer::of(*layer, context.memory));
  }
  with_float(operation.type(), [&](auto zero) {
    layer ? enqueue_kernel(convolve<decltype(zero)>, *layer, stride, context)
          : enqueue_kernel(multiply<decltype(zero)>, *operation.as<Product>(), stride, context);
  });
}

void enqueue_epilogue(const Convolution& layer, void* sums, Context& context) {
  with_float(layer.type(), [&](auto zero) {
    using T = decltype(zero);
    constexpr int kWidth = 16 / sizeof(T);
    layer.filters % kWidth == 0 ? enqueue_kernel(epilogue<T, kWidth>, layer, kWidth, context, sums)
                                : enqueue_kernel(epilogue<T, 1>, layer, 1, context, sums);
  });
}

}  // namespace wb
