// The plainest kernel for LSTM and GRU: a launch for each time step, and a warp for each unit of each sample.
// The persistent kernel is checked against it, and a GPU whose registers cannot hold the weights runs it.
#pragma once

#include "core/plan.h"
#include "kernels/recurrent/cell.cuh"

namespace wb {

struct TimeStep {
  Recurrence layer;
  Memory memory;
  float* carried;
  int step;
};

// `carried` has one number for each warp.
template <class T>
__global__ void time_step(TimeStep arguments) {
  await_inputs();
  const auto& [layer, memory, carried, step] = arguments;
  const int warp = (blockIdx.x * blockDim.x + threadIdx.x) / 32, lane = threadIdx.x % 32;
  if (warp >= layer.states()) return;
  const int direction = warp / layer.batch / layer.size, unit = warp / layer.batch % layer.size;
  const int row = (warp % layer.batch * layer.directions + direction) * layer.size;
  const int time = layer.runs_backwards(direction) ? layer.steps - 1 - step : step;
  const int before = layer.runs_backwards(direction) ? time + 1 : time - 1;
  T* y = memory.tensor<T>(layer.y);
  const T* hidden = step > 0 ? y + before * layer.states() : memory.tensor<T>(layer.first_hidden);
  const int parameters = 4 * (direction * layer.size + unit);

  float sums[4] = {};
  for (int i = lane; hidden && i < layer.size; i += 32) {
#pragma unroll
    for (int gate = 0; gate < 4; ++gate) {
      sums[gate] += element(memory.weight<T>(layer.weights), (parameters + gate) * layer.padded_size() + i) *
                    element(hidden, row + i);
    }
  }
  all_reduce<32, add<float>>(sums);
  if (lane > 0) return;
  const T* x = memory.tensor<T>(layer.x) + (time * layer.states() + row) * layer.gates() + unit;
#pragma unroll
  for (int gate = 0; gate < 4; ++gate) {
    sums[gate] += memory.weight<float>(layer.bias)[parameters + gate] +
                  element(x, gate * layer.size, gate < layer.gates());
  }
  const T* first = memory.tensor<T>(layer.first_carried());
  if (step == 0) carried[warp] = element(first, row + unit, first != nullptr);
  y[time * layer.states() + row + unit] = static_cast<T>(next_state(layer.cell, sums, carried[warp]));
  if (layer.gives_memory) y[layer.steps * layer.states() + row + unit] = static_cast<T>(carried[warp]);
}

inline void enqueue_time_steps(const Recurrence& layer, Context& context) {
  const auto kernel = layer.type() == Type::fp16   ? time_step<__half>
                      : layer.type() == Type::bf16 ? time_step<__nv_bfloat16>
                                                   : time_step<float>;
  for (int step = 0; step < layer.steps; ++step) {
    launch_each(kernel, 32 * layer.states(), context.stream(),
                {layer, context.memory, reinterpret_cast<float*>(context.workspace()), step});
  }
  context.wrote_backwards = false;
}

}  // namespace wb
