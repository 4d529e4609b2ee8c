// A persistent kernel for LSTM and GRU: all time steps in one launch.
//
// Step by step, a recurrent layer spends its time on launches and on loading the same weights again. Here a
// group of blocks divides the units, and keeps their weights in registers from the first step to the last. A
// step is then one product, the cell's few functions, and an exchange of the new state within the group.
// Directions and samples are independent, so each group takes up to 8 samples in one direction.
#pragma once

#include "kernels/recurrent/cell.cuh"
#include "kernels/recurrent/exchange.cuh"
#include "kernels/recurrent/products.cuh"

namespace wb::recurrent {

struct Arguments {
  Recurrence layer;
  Memory memory;
  Group group;
  int first_group, samples;
};

template <class Product>
__global__ void __launch_bounds__(Product::kMostThreads) recur(const __grid_constant__ Arguments arguments) {
  using T = typename Product::Element;
  constexpr int kRowBytes = row_bytes(Product::kDepth, sizeof(T));
  extern __shared__ __align__(16) char states[];
  __shared__ uint64_t barriers[2];
  const Recurrence& layer = arguments.layer;
  const Memory& memory = arguments.memory;

  const int block = blockIdx.x % arguments.group.blocks;
  const int group = arguments.first_group + blockIdx.x / arguments.group.blocks;
  const int direction = group % layer.directions, first_sample = group / layer.directions * arguments.samples;
  const int samples = ::min(arguments.samples, layer.batch - first_sample);
  const auto row_of = [&](int sample) { return (first_sample + sample) * layer.directions + direction; };

  // This thread's cell.
  const int unit = (block * blockDim.x + threadIdx.x) / 32 * Product::kUnits + Product::unit();
  const int sample = Product::sample(), parameters = 4 * (direction * layer.size + unit);
  const bool is_cell = unit < layer.size && sample < samples;
  const Product product(memory.weight<T>(layer.weights) + parameters * layer.padded_size(),
                        layer.padded_size(), unit < layer.size ? layer.size : 0);
  const auto bias = load<4>(memory.weight<float>(layer.bias), parameters, is_cell);

  await_inputs();
  const T* first_hidden = memory.tensor<T>(layer.first_hidden);
#pragma unroll 1
  for (int i = threadIdx.x; i < 2 * samples * Product::kDepth; i += blockDim.x) {
    const int row = i / Product::kDepth, column = i % Product::kDepth;
    const bool is_given = first_hidden && row < samples && column < layer.size;
    reinterpret_cast<T*>(states + row * kRowBytes)[column] =
        is_given ? first_hidden[row_of(row) * layer.size + column] : T{};
  }
  const int cell = row_of(sample) * layer.size + unit;
  float carried =
      element(memory.tensor<T>(layer.first_carried()), cell, is_cell && layer.first_carried() != kNone);

  const bool backwards = layer.runs_backwards(direction);
  const int first_time = backwards ? layer.steps - 1 : 0,
            next_y = backwards ? -layer.states() : layer.states();
  const T* x = memory.tensor<T>(layer.x) + (first_time * layer.states() + cell - unit) * layer.gates() + unit;
  T* y = memory.tensor<T>(layer.y) + first_time * layer.states() + cell;
  // Starts the sums of a step, and fetches the inputs of the one after it.
  T inputs[4] = {};
  float sums[4];
  const auto prepare = [&](int step) {
#pragma unroll
    for (int gate = 0; gate < 4; ++gate) {
      sums[gate] = bias[gate] + static_cast<float>(inputs[gate]);
      if (is_cell && step + 1 < layer.steps && gate < layer.gates()) inputs[gate] = x[gate * layer.size];
    }
    x += next_y * layer.gates();
  };
  prepare(-1);
  prepare(0);

  const Exchange<Product::kDepth * sizeof(T), kRowBytes> exchange(arguments.group, group, block, samples,
                                                                  barriers);
  const int read = Product::first_byte(samples), written = sample * kRowBytes + unit * sizeof(T);
  uint32_t current = shared_address(states), next = current + samples * kRowBytes;
  exchange.start();
  T hidden;
#pragma unroll 1
  for (int step = 0;; ++step) {
    product.add_to(sums, current + read, samples);
    hidden = static_cast<T>(next_state(layer.cell, sums, carried));
    if (step + 1 == layer.steps) break;
    if (is_cell) *static_cast<T*>(__cvta_shared_to_generic(next + written)) = hidden;
    exchange.complete(next, step, [&] {
      prepare(step + 1);
      if (is_cell) *y = hidden;
      y += next_y;
    });
    const uint32_t emptied = current;
    current = next, next = emptied;
  }
  if (is_cell) *y = hidden;
  if (is_cell && layer.gives_memory) {
    memory.tensor<T>(layer.y)[layer.steps * layer.states() + cell] = static_cast<T>(carried);
  }
}

}  // namespace wb::recurrent
