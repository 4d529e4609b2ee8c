// One time step of one unit of an LSTM or a GRU, which the persistent kernel and the direct one share.
#pragma once

#include "kernels/primitives.cuh"

namespace wb {

__device__ inline float logistic(float x) {
  float power = -1.442695041f * x;
  asm("ex2.approx.ftz.f32 %0, %0;\nadd.f32 %0, %0, 1.0;\nrcp.approx.ftz.f32 %0, %0;" : "+f"(power));
  return power;
}

// Gives the hidden state from the four sums of `Recurrence`. `memory` is what the unit carries in fp32: an
// LSTM's cell state, or a GRU's hidden state.
__device__ inline float next_state(Recurrence::Cell cell, const float (&sums)[4], float& memory) {
  const float first = logistic(sums[0]), second = logistic(sums[1]);
  if (cell == Recurrence::gru) {
    return memory = (1 - first) * tanhf(fmaf(second, sums[3], sums[2])) + first * memory;
  }
  memory = fmaf(logistic(sums[2]), memory, first * tanhf(sums[3]));
  return second * tanhf(memory);
}

}  // namespace wb
