// Depthwise convolution in fp16 and bf16, with fp32 sums, bias and activation.
//
// A plain loop spends most of its instructions on loading and converting operands. Here a thread keeps the
// filters of a few channels in registers and slides down a strip of the image, a few columns wide. It loads
// and converts each input row once, and adds it to every output row whose window holds it. Neighbouring
// threads take neighbouring channels, so loads are coalesced with no shared memory.
#pragma once

#include "core/plan.h"
#include "kernels/activations.cuh"
#include "kernels/depthwise/banded.cuh"
#include "kernels/divisor.h"

namespace wb::depthwise {

constexpr int kThreads = 128;

struct Arguments {
  Convolution layer;
  Memory memory;
  int x_pitch, y_pitch;
  bool is_activated;
  // Threads are numbered by image, strip of `rows` output rows, tile of columns, and vector of channels.
  Divisor strips, tiles, vectors;
  int rows, threads;
  bool backwards;
};

// One thread's work: `Channels` channels of `Columns` output columns, for a `Size` x `Size` kernel.
template <class T, int Size, int Stride, int Channels, int Columns>
class Strip {
 public:
  __device__ Strip(const Arguments& arguments, unsigned thread)
      : arguments_(arguments), layer_(arguments.layer) {
    const unsigned tile = thread / arguments.vectors, strip = tile / arguments.tiles;
    channel_ = thread % arguments.vectors * Channels, column_ = tile % arguments.tiles * Columns;
    first_row_ = strip % arguments.strips * arguments.rows, image_ = strip / arguments.strips;
  }

  // Turn `n` adds the `Stride` input rows at the top of output row n's window, and completes an earlier row.
  __device__ void run() {
    load_filters();
    const int end = ::min(first_row_ + arguments_.rows, layer_.output.h) + kOpenRows - 1;
    // Turns that lie in the padding, above the image or below it, multiply nothing.
    const int first = ::max(first_row_, ::min(layer_.padding.h / Stride, first_row_ + kOpenRows - 1));
    await_inputs();
#pragma unroll
    for (int phase = 0; phase < Stride; ++phase) fetch(phase, top_of(first) + phase, true);
#pragma unroll
    for (int age = 0; age < kOpenRows; ++age) start_from_bias(sums_[age]);
    int turn = first;
#pragma unroll 1
    for (; turn < end && top_of(turn) < layer_.input.h; ++turn) {
      move_on();
#pragma unroll
      for (int phase = 0; phase < Stride; ++phase) add_row(phase, top_of(turn + 1) + phase, turn + 1 < end);
      store_row(turn - (kOpenRows - 1));
    }
#pragma unroll 1
    for (; turn < end; ++turn) {
      move_on();
      store_row(turn - (kOpenRows - 1));
    }
  }

 private:
  enum : int { kOpenRows = (Size + Stride - 1) / Stride, kSpan = (Columns - 1) * Stride + Size };
  using Row = float[Columns * Channels];

  __device__ int top_of(int row) const { return row * Stride - layer_.padding.h; }

  // One instruction, where the compiler would take four.
  template <class Element>
  __device__ Element* pixels_on(Element* pointer, int count, int pitch) const {
    asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(pointer) : "r"(pitch), "r"(count * int(sizeof(T))));
    __builtin_assume(__isGlobal(pointer));
    return pointer;
  }

  __device__ void load_filters() {
    const auto widen = [&](float (&to)[Channels], size_t offset, int tap) {
      const T* first = reinterpret_cast<const T*>(arguments_.memory.weights + offset);
      const auto vector = load<Channels>(first, tap * layer_.channels + channel_);
#pragma unroll
      for (int c = 0; c < Channels; ++c) to[c] = vector[c];
    };
#pragma unroll
    for (int tap = 0; tap < Size * Size; ++tap) widen(filters_[tap], layer_.weights, tap);
    widen(bias_, layer_.bias, 0);
  }

  __device__ void fetch(int phase, int row, bool is_needed) {
    const int left = column_ * Stride - layer_.padding.w;
    const unsigned width = is_needed && unsigned(row) < unsigned(layer_.input.h) ? layer_.input.w : 0;
    const int64_t pixel = (image_ * layer_.input.h + row) * layer_.input.w + left;
    const T* x = reinterpret_cast<const T*>(arguments_.memory.arena + layer_.x);
    x += pixel * arguments_.x_pitch + channel_;
#pragma unroll
    for (int i = 0; i < kSpan; ++i) {
      const T* address = pixels_on(x, i, arguments_.x_pitch);
      fetched_[phase][i] = {};
      if (unsigned(left + i) < width) {
        fetched_[phase][i] = *reinterpret_cast<const Bits*>(address);
      }
    }
  }

  __device__ void start_from_bias(Row& row) const {
#pragma unroll
    for (int i = 0; i < Columns * Channels; ++i) row[i] = bias_[i % Channels];
  }

  // The copies cost nothing where a multiplication follows, which can write to another register.
  __device__ void move_on() {
#pragma unroll
    for (int age = kOpenRows - 1; age > 0; --age) {
#pragma unroll
      for (int i = 0; i < Columns * Channels; ++i) sums_[age][i] = sums_[age - 1][i];
    }
    start_from_bias(sums_[0]);
  }

  // The next turn's row is on its way while this one is multiplied.
  __device__ void add_row(int phase, int next_row, bool has_next) {
    float x[kSpan][Channels];
#pragma unroll
    for (int i = 0; i < kSpan; ++i) {
      const Bits bits = fetched_[phase][i];
#pragma unroll
      for (int c = 0; c < Channels; ++c) x[i][c] = reinterpret_cast<const Vector<T, Channels>&>(bits)[c];
    }
    fetch(phase, next_row, has_next);
#pragma unroll
    for (int age = kOpenRows - 1; age >= 0; --age) {
      const int r = age * Stride + phase;
      if (r >= Size) continue;
#pragma unroll
      for (int s = 0; s < Size; ++s) {
#pragma unroll
        for (int i = 0; i < Columns * Channels; ++i) {
          const int c = i % Channels;
          sums_[age][i] = fmaf(x[i / Channels * Stride + s][c], filters_[r * Size + s][c], sums_[age][i]);
        }
      }
    }
  }

  __device__ void store_row(int row) {
    if (row < first_row_) return;
    Row& values = sums_[kOpenRows - 1];
    if (arguments_.is_activated) activate(values, layer_.activation);
    T* y = reinterpret_cast<T*>(arguments_.memory.arena + layer_.y);
    y += ((image_ * layer_.output.h + row) * layer_.output.w + column_) * arguments_.y_pitch + channel_;
#pragma unroll
    for (int i = 0; i < Columns; ++i) {
      float vector[Channels];
#pragma unroll
      for (int c = 0; c < Channels; ++c) vector[c] = values[i * Channels + c];
      T* address = pixels_on(y, i, arguments_.y_pitch);
      if (column_ + i < layer_.output.w) store(address, 0, vector);
    }
  }

  using Bits = Word<Channels * sizeof(T)>;

  const Arguments& arguments_;
  const Convolution& layer_;
  int image_, first_row_, column_, channel_;
  float filters_[Size * Size][Channels], bias_[Channels];
  Bits fetched_[Stride][kSpan];
  Row sums_[kOpenRows];  // By how many turns ago they were started.
};

template <class S>
__global__ void __launch_bounds__(kThreads) convolve(const __grid_constant__ Arguments arguments) {
  const unsigned block = arguments.backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  const unsigned thread = block * kThreads + threadIdx.x;
  if (thread < unsigned(arguments.threads)) S(arguments, thread).run();
}

struct Variant {
  int size, stride, channels, columns;
  void (*kernel)(Arguments);
};

template <class T, int Size, int Stride, int Channels, int Columns>
Variant variant() {
  return {Size, Stride, Channels, Columns, convolve<Strip<T, Size, Stride, Channels, Columns>>};
}

class DepthwisePlan : public PlanFor<Convolution> {
 public:
  DepthwisePlan(const Variant& variant, int rows) : variant_(variant), rows_(rows) {}

 private:
  bool uses_tensor_cores() const override { return false; }
  void run(const Convolution& layer, Context& context) const override {
    const int strips = divide_up(layer.output.h, rows_), tiles = divide_up(layer.output.w, variant_.columns);
    const int vectors = layer.channels / variant_.channels, threads = layer.batch * strips * tiles * vectors;

    const Arguments arguments{layer,
                              context.memory,
                              layer.x_pitch(),
                              layer.y_pitch(),
                              !layer.activation.is_none(),
                              Divisor::of(strips),
                              Divisor::of(tiles),
                              Divisor::of(vectors),
                              rows_,
                              threads,
                              context.turn_around()};
    launch(reinterpret_cast<const void*>(variant_.kernel), {divide_up(threads, kThreads), kThreads},
           context.stream(), &arguments);
  }

  const Variant variant_;
  const int rows_;
};

// Tall strips load fewer rows twice, and short ones give more threads. Without timing, the first is taken.
inline std::vector<int> strip_heights(const Convolution& layer) {
  constexpr int kUsualRows = 8;
  std::vector<int> heights{divide_up(layer.output.h, divide_up(layer.output.h, kUsualRows))};
  for (const int strips : {1, 2, 3, 4, 6, 8, 16, 32, 64}) {
    const int rows = divide_up(layer.output.h, strips);
    if (rows != heights.front() && rows != heights.back()) heights.push_back(rows);
  }
  return heights;
}

template <class T>
std::vector<Candidate> candidates(const Operation& operation, Context& context) {
  const auto* layer = operation.as<Convolution>();
  if (!layer || layer->type() != kTypeOf<T> || !layer->is_depthwise() || layer->residual != kNone) return {};

  std::vector<Candidate> found;
  for (const Variant& each : {variant<T, 3, 1, 4, 4>(), variant<T, 3, 1, 2, 4>(), variant<T, 3, 2, 4, 2>(),
                              variant<T, 5, 1, 2, 4>(), variant<T, 5, 1, 2, 2>(), variant<T, 5, 2, 2, 4>(),
                              variant<T, 5, 2, 4, 1>(), variant<T, 7, 1, 2, 2>(), variant<T, 7, 1, 1, 4>(),
                              variant<T, 7, 2, 2, 2>()}) {
    if (!layer->has_window(each.size, each.stride) || layer->channels % each.channels != 0) continue;
    for (const int rows : strip_heights(*layer)) {
      found.push_back({"depthwise " + std::to_string(rows) + "x" + std::to_string(each.columns) + "x" +
                           std::to_string(each.channels),
                       [each, rows] { return std::make_shared<DepthwisePlan>(each, rows); }});
    }
  }
  banded::add_candidates<T, 5>(found, *layer, context.device);
  banded::add_candidates<T, 7>(found, *layer, context.device);
  return found;
}

}  // namespace wb::depthwise
