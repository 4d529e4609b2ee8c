// A stand-in for a GPU, which runs one block at a time on the CPU. Each thread runs up to its next barrier, and their
// order changes at every barrier, so a missing one gives wrong values.
#pragma once

#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <numeric>
#include <random>
#include <type_traits>
#include <vector>

#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(threads)
#define __shared__ static

inline struct { unsigned x; } threadIdx, blockIdx;
inline ucontext_t scheduler;
inline std::vector<ucontext_t> contexts;
inline std::function<void(unsigned)> kernel;
inline unsigned finished;

inline void __syncthreads() { swapcontext(&contexts[threadIdx.x], &scheduler); }
inline void await_inputs() {}
inline float __fmul_rn(float a, float b) { return a * b; }
inline int atomicAdd(int* at, int value) { return (*at += value) - value; }
inline void atomicMin(int* at, int value) { *at = std::min(*at, value); }

// Returns whether all threads of each block met at the same barriers.
inline bool launch(unsigned blocks, unsigned threads, std::function<void(unsigned)> body) {
  constexpr size_t kStack = 32768;
  const std::unique_ptr<char[]> stacks(new char[kStack * threads]);
  std::vector<unsigned> order(threads);
  std::iota(order.begin(), order.end(), 0);
  std::mt19937 random;
  kernel = body, contexts.resize(threads);
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
    for (unsigned thread : order) {
      getcontext(&contexts[thread]);
      contexts[thread].uc_stack = {&stacks[kStack * thread], 0, kStack}, contexts[thread].uc_link = &scheduler;
      makecontext(&contexts[thread], [] { kernel(blockIdx.x * contexts.size() + threadIdx.x), ++finished; }, 0);
    }
    for (finished = 0; !finished;) {
      std::shuffle(order.begin(), order.end(), random);
      for (unsigned thread : order) swapcontext(&scheduler, &contexts[threadIdx.x = thread]);
    }
    if (finished != threads) return false;
  }
  return true;
}
