// How generated code describes its network to the runtime. Offsets and sizes are in bytes.
#pragma once

#include <cuda_runtime_api.h>

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

namespace wb {

constexpr size_t kNone = ~size_t{0};

struct Memory {
  char* arena;
  const char* weights;

  template <class T>
  __host__ __device__ T* tensor(size_t offset) const {
    return offset == kNone ? nullptr : reinterpret_cast<T*>(arena + offset);
  }
  template <class T>
  __host__ __device__ const T* weight(size_t offset) const {
    return offset == kNone ? nullptr : reinterpret_cast<const T*>(weights + offset);
  }
};

// fp8 is E4M3.
enum class Type { uint8, fp16, bf16, fp32, fp64, fp8 };
enum class Arithmetic { int8, fp16, bf16, fp32, fp64, fp8, tf32 };

__host__ __device__ constexpr int bytes_of(Type type) {
  if (type == Type::uint8 || type == Type::fp8) return 1;
  return type == Type::fp32 ? 4 : type == Type::fp64 ? 8 : 2;
}

// A layer that the runtime has several kernels for, among which autotuning chooses.
struct Operation {
  enum Kind { convolution, product, attention, recurrence, squeeze_excite, stem } kind;
  Arithmetic arithmetic;

  // Of the operands. In int8 the activations are unsigned and the weights signed.
  __host__ __device__ Type type() const {
    return arithmetic == Arithmetic::tf32 ? Type::fp32 : static_cast<Type>(arithmetic);
  }
  __host__ __device__ bool is_quantized() const { return bytes_of(type()) == 1; }
  // Null if it is of another kind.
  template <class Derived>
  const Derived* as() const {
    return kind == Derived::kKind ? static_cast<const Derived*>(this) : nullptr;
  }
};

struct Pair {
  int h, w;
};

// A function of each of a layer's results: a clamp, or one of the network's in generated/activations.cuh.
struct Activation {
  const char* name = "";
  float lowest = -INFINITY, highest = INFINITY;
  int function = -1;

  bool is(std::string_view other) const { return name == other; }
  bool is_none() const { return is(""); }
};

// What an int8 or fp8 convolution does with its sums:
//   y = activation(sums * scales + bias + residual * residual_scale) * y_scale + y_zero,
// clamped, and rounded to the type of y. Scales and biases are fp32, and hold the zero points. The activation
// is never a clamp. Where there is none, they also hold `y_scale` and `y_zero`, which are unused.
struct Requantization {
  size_t scales;
  Type residual_type, y_type;
  float residual_scale;
  // Rounding to uint8 saturates, which is all that ReLU asks for.
  bool clamps;
  float lowest, highest;
  float y_scale = 1, y_zero = 0;
  // In place of `y_scale`, one for each filter.
  size_t gains = kNone;
};

// The elements from one pixel to the next, in tensors that are some of the channels of wider ones. Concat and
// Split then need no copy. Each is a multiple of 16 bytes, or 0 for a tensor with no gaps.
struct Pitches {
  int x, residual, y;
};

// int8 and fp8 weights come in whole blocks of this many filters.
constexpr int kFilterBlock = 64;

// The row of such weights that holds a filter. In this order, the 16 sums that tensor cores leave with one
// thread are those of consecutive filters.
__host__ __device__ constexpr int row_of_filter(int filter) {
  return filter / kFilterBlock * kFilterBlock + filter % 16 / 2 * 8 + filter % kFilterBlock / 16 * 2 +
         filter % 2;
}

// y = activation(x * weights + bias + residual). Tensors are NHWC and weights are KRSC.
// `y` may be in the same place as `residual`. A dense layer is a 1x1 convolution.
// A generated function can also come before the residual, which then is no shortcut.
// A depthwise layer has its weights in RSC, and may have more padding after the image than before it.
struct Convolution : Operation {
  static constexpr Kind kKind = convolution;

  int batch, channels, filters, groups;
  Pair input, output, kernel, stride, padding, dilation;
  Activation activation;
  size_t x, weights, bias, residual, y;
  // The step before this one, if that is a 1x1 convolution whose only use is to be the residual here.
  const Convolution* shortcut;
  Requantization requantization;
  Pitches pitches = {};

  __host__ __device__ int pixels() const { return batch * output.h * output.w; }
  __host__ __device__ int outputs() const { return pixels() * filters; }
  __host__ __device__ int inputs() const { return batch * input.h * input.w * channels; }
  __host__ __device__ int terms() const { return kernel.h * kernel.w * channels / groups; }
  __host__ __device__ int x_pitch() const { return pitches.x ? pitches.x : channels; }
  __host__ __device__ int residual_pitch() const { return pitches.residual ? pitches.residual : filters; }
  __host__ __device__ int y_pitch() const { return pitches.y ? pitches.y : filters; }
  bool is_packed() const {
    return x_pitch() == channels && residual_pitch() == filters && y_pitch() == filters;
  }
  // Whether each tile of this many filters reads the channels of one group only.
  bool has_whole_groups(int tile) const { return groups == 1 || filters / groups % tile == 0; }
  Type y_type() const { return is_quantized() ? requantization.y_type : type(); }
  size_t output_bytes() const { return size_t(outputs()) * bytes_of(y_type()); }
  __host__ __device__ bool is_depthwise() const { return groups > 1 && groups == channels; }
  bool is_in_place() const { return residual == y; }

  // Whether its kernel and its stride are these squares, with no dilation.
  bool has_window(int size, int step) const {
    return kernel.h == size && kernel.w == size && stride.h == step && stride.w == step &&
           dilation.h * dilation.w == 1;
  }
  // Whether its pixels are the rows of a plain matrix.
  bool is_matrix() const {
    return kernel.h * kernel.w * stride.h * stride.w * groups == 1 && padding.h + padding.w == 0;
  }
};

// The first layers of a ResNet in int8: a 4x4 convolution on 16 channels, and the largest of each 3x3 of its
// results, at a stride of 2. The convolution has no padding, stride, residual or function, and gives uint8.
// Its `y` is where the pooled image goes.
struct Stem : Operation {
  static constexpr Kind kKind = stem;

  Convolution layer;
  Pair pooled, pool_padding;

  int outputs() const { return layer.batch * pooled.h * pooled.w * layer.filters; }
};

// Matrices in the arena. The distances are in elements, and that of the rows or of the columns is 1.
struct Matrices {
  size_t offset;
  int next_matrix, next_row, next_column;
};

// y = a * b for each of `batch` pairs of computed matrices. `y` has no gaps.
struct Product : Operation {
  static constexpr Kind kKind = product;

  int batch, rows, columns, depth;
  Matrices a, b;
  size_t y;
};

// A tensor of [batch, head, row, column] in the arena. The distances are in elements; a column's is 1.
struct Heads {
  size_t offset;
  int next_batch, next_head, next_row;

  __host__ __device__ int start(int batch, int head) const { return batch * next_batch + head * next_head; }
};

// y = softmax(scale * q * transpose(k) + mask) * v, in fp16 or bf16. The mask is fp32, or at `kNone`.
struct Attention : Operation {
  static constexpr Kind kKind = attention;

  int batch, heads, queries, keys, depth;
  float scale;
  Heads q, k, v, mask, y;
  // If it is not 0, the mask repeats after this many of the batch, as it does for the windows of each image.
  int mask_period = 0;
  // Whether a query gives zeros where its softmax is NaN, as when every key is masked with minus infinity.
  bool zeroes_masked_rows = false;
  // Whether the mask lies among the weights.
  bool has_constant_mask = false;
  // If there are gains, which are fp32 of [head, column], y is `result * gains + zero` as bytes of this type.
  struct {
    size_t gains;
    float zero;
    Type type;
  } quantization = {kNone, 0, Type::uint8};

  // A row of the mask comes in whole blocks of 16 keys, in which the four that one thread takes lie together.
  __host__ __device__ static int place_of_key(int key) {
    return key / 16 * 16 + key % 8 / 2 * 4 + key % 16 / 8 * 2 + key % 2;
  }
  Type y_type() const { return quantization.gains == kNone ? type() : quantization.type; }
  __host__ __device__ const float* mask_in(const Memory& memory) const {
    return has_constant_mask ? memory.weight<float>(mask.offset) : memory.tensor<float>(mask.offset);
  }
  __host__ __device__ int mask_batch(int batch) const { return mask_period ? batch % mask_period : batch; }
};

// An LSTM or a GRU with ONNX's default activations, over inputs that their weights have already multiplied.
// A unit has four sums, each `x + weights * hidden + bias`. An LSTM's are its input, output, forget and cell
// gates. A GRU's are its update and reset gates, then the input's and the state's part of its hidden gate.
struct Recurrence : Operation {
  static constexpr Kind kKind = recurrence;

  enum Cell { lstm, gru } cell;
  int steps, batch, directions, size;
  // Whether the first direction runs backwards. A second always does.
  bool is_reversed;
  // Whether an LSTM's last cell state follows the hidden states in `y`, as one more step.
  bool gives_memory;
  // x is [step, sample, direction, gate, unit] and y [step, sample, direction, unit]. The weights are
  // [direction, unit, 4, padded_size], and the bias [direction, unit, 4] in fp32. The first states are like
  // one step of y, or at `kNone` for zeros.
  size_t x, weights, bias, first_hidden, first_memory, y;

  __host__ __device__ int gates() const { return cell == lstm ? 4 : 3; }
  __host__ __device__ int padded_size() const { return (size + 7) / 8 * 8; }
  __host__ __device__ int states() const { return batch * directions * size; }
  __host__ __device__ bool runs_backwards(int direction) const { return is_reversed || direction > 0; }
  __host__ __device__ size_t first_carried() const { return cell == lstm ? first_memory : first_hidden; }
};

// y = x * gate(second * activation(first * mean(x) + first_bias) + second_bias), in fp16 or bf16, with the
// mean of each channel over an image's pixels. x and y are NHWC, with channels in whole 16 bytes, and may be
// in one place. Both matrices are [hidden, channels], for up to 64 hidden units, and the biases are fp32.
struct SqueezeExcite : Operation {
  static constexpr Kind kKind = squeeze_excite;

  int batch, pixels, channels, hidden;
  Activation activation, gate;
  size_t x, first, first_bias, second, second_bias, y;
};

template <class T>
struct List {
  const T* items;
  int count;

  const T* begin() const { return items; }
  const T* end() const { return items + count; }
};

// The most blocks in a cluster that CUDA calls portable. Small GPUs and MIG slices allow fewer all the same.
constexpr int kPortableCluster = 8;

struct Kernel {
  // It takes a Memory, followed by `places` if there are any.
  const void* function;
  int blocks, threads;
  // Its blocks wait for each other, so they form one cluster. The GPU may allow only a smaller one, or none.
  bool is_cluster;
  List<size_t> places;
};

// A generated kernel, or else an operation.
struct Step {
  const char* layers;
  Kernel kernel;
  const Operation* operation;
};

struct Port {
  size_t offset, size;
};

// Step `to` must not start before the earlier step `from` has ended.
struct Edge {
  int from, to;
};

// The network at one batch size. All sizes share the weights, the arena, and the places of the ports.
struct Batch {
  int size;
  List<Port> inputs, outputs;
  List<Step> steps;
  // Where a run leaves an int64: 0, or the number of the first check of indices that failed. And what each
  // says.
  size_t status = kNone;
  List<const char*> index_faults = {};
  // If there are any, a step need only wait for those that these name, and not for all before it.
  List<Edge> edges = {};
};

// The candidates come in families. Each has a file of its own, which only the networks that name it need.
struct Family;
extern const Family kCudnnConvolutions, kCudnnAttention, kCublas, kHopperFp16, kHopperBf16, kHopperInt8,
    kHopperFp8, kHopperLargeFp16, kHopperLargeBf16, kHopperLargeInt8, kHopperLargeFp8, kMmaFp16, kMmaBf16,
    kMmaInt8, kMmaFp8, kMmaAttention, kHopperAttention, kMmaStem, kHopperStem, kDepthwiseFp16, kDepthwiseBf16,
    kRecurrentFp16, kRecurrentBf16, kRecurrentFp32, kSqueezeExcite, kQuantizedAsFp16, kDirect;

// The values of the named sizes of a network with ranges.
using Sizes = std::vector<int>;

// A key-value cache, whose length before a run is one of the sizes.
struct Cache {
  int size, limit;
  // How many positions a run adds, and whether the layers take these sizes.
  int (*added)(const int* sizes);
  bool (*fits)(const int* sizes);
};

struct Ranges {
  // Those of each of the network's batches, which are the ones that tuning times.
  List<Sizes> tuned;
  // The inputs and the state.
  List<Port> kept;
  // False if the network does not take inputs of these shapes.
  bool (*read_sizes)(const std::int64_t* const* input_shapes, int* sizes);
  void (*output_shape)(const int* sizes, int output, std::int64_t* shape);
  std::shared_ptr<const Batch> (*describe)(const Sizes& sizes);
  // What the user is told about the shapes that it takes.
  const char* rule;
  const Cache* cache = nullptr;
};

struct Network {
  size_t arena_size, weights_size;
  const char* weights_header;
  List<Batch> batches;
  // With no timing, an operation takes the first kernel of these that suits it.
  List<const Family*> families;
  const Ranges* ranges = nullptr;
};

}  // namespace wb
