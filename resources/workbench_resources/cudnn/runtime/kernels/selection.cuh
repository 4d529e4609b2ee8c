// TopK, non-maximum suppression and NonZero. One block takes a whole row, so that a barrier is all its threads need.
//
// An element's rank is an integer made of its value and then its place. No two are equal, so ties keep their order
// and the result does not depend on the order in which threads run.
#pragma once

#include "kernels/primitives.cuh"

namespace wb {

template <int Threads, class Places, class Loop>
__global__ void __launch_bounds__(Threads) cooperative(const __grid_constant__ Places memory) {
  await_inputs();
  Loop::run(memory, blockIdx.x * Threads + threadIdx.x);
}

template <class T>
using Rank = std::conditional_t<sizeof(T) == 4, uint64_t, unsigned __int128>;

// The smaller rank comes first. NaN is the largest value, and the two zeros are equal.
template <bool Descending, class T>
__device__ Rank<T> rank_of(T value, int place) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  constexpr Bits kSign = Bits{1} << (8 * sizeof(T) - 1);
  Bits bits;
  memcpy(&bits, &value, sizeof bits);
  if constexpr (std::is_integral_v<T>) {
    bits ^= kSign;
  } else {
    bits = value != value ? ~Bits{0} : value < 0 ? ~bits : bits | kSign;
  }
  return Rank<T>{Descending ? ~bits : bits} << 32 | static_cast<uint32_t>(place);
}

// Radix selection: a limit that exactly `k` of the ranks do not exceed. Each pass over the row settles one more byte.
template <int Threads, class T, class RankAt>
__device__ Rank<T> limit_of(const RankAt& rank_at, int length, int k) {
  __shared__ int counts[256], byte, ahead, alike;
  Rank<T> prefix = 0;
  int shift = 8 * sizeof(T) + 32;
  // So many ranks start with the prefix, and `k` of those are wanted.
  for (int tied = length; tied > k; tied = alike, k -= ahead, prefix = prefix << 8 | byte) {
    shift -= 8;
    for (int bin = threadIdx.x; bin < 256; bin += Threads) counts[bin] = 0;
    __syncthreads();
#pragma unroll 4
    for (int at = threadIdx.x; at < length; at += Threads) {
      const Rank<T> start = rank_at(at) >> shift;
      if (start >> 8 == prefix) atomicAdd(&counts[static_cast<uint8_t>(start)], 1);
    }
    __syncthreads();
    for (int bin = threadIdx.x; bin < 256; bin += Threads) {
      int before = 0;
      for (int other = 0; other < bin; ++other) before += counts[other];
      if (before < k && k <= before + counts[bin]) byte = bin, ahead = before, alike = counts[bin];
    }
    __syncthreads();
  }
  return shift == 8 * sizeof(T) + 32 ? ~Rank<T>{0} : ((prefix + 1) << shift) - 1;
}

// Puts the first `k` ranks into `list` by a bitonic sort. The list has room for the next power of two.
template <int Threads, class T, class RankAt>
__device__ void list_first(const RankAt& rank_at, int length, int k, Rank<T>* list) {
  __shared__ int listed;
  int room = 1;
  while (room < k) room *= 2;
  const Rank<T> limit = limit_of<Threads, T>(rank_at, length, k);
  if (threadIdx.x == 0) listed = 0;
  __syncthreads();
#pragma unroll 4
  for (int at = threadIdx.x; at < length; at += Threads) {
    if (const Rank<T> rank = rank_at(at); rank <= limit) list[atomicAdd(&listed, 1)] = rank;
  }
  for (int at = k + threadIdx.x; at < room; at += Threads) list[at] = ~Rank<T>{0};
  __syncthreads();
  for (int half = 1; half < room; half *= 2) {
    for (int distance = half; distance > 0; distance /= 2) {
      for (int pair = threadIdx.x; pair < room / 2; pair += Threads) {
        const int low = 2 * pair - (pair & (distance - 1));
        const Rank<T> a = list[low], b = list[low + distance];
        if ((a > b) == !(pair & half)) list[low] = b, list[low + distance] = a;
      }
      __syncthreads();
    }
  }
}

// The places of the first K elements of a row. `Room` ranks are sorted in shared memory, or else in `scratch`.
template <int Threads, int Length, int K, bool Descending, int Room, bool IsShared, class T>
__device__ void top_k(size_t row, const T* x, int64_t* places, int64_t* scratch) {
  __shared__ Rank<T> shared[IsShared ? Room : 1];
  Rank<T>* const list = IsShared ? shared : reinterpret_cast<Rank<T>*>(scratch) + row * Room;
  x += row * Length;
  list_first<Threads, T>([=](int at) { return rank_of<Descending>(x[at], at); }, Length, K, list);
  for (int at = threadIdx.x; at < K; at += Threads) places[row * K + at] = static_cast<uint32_t>(list[at]);
}

struct Box {
  float low[2], high[2], area;
  int group;

  // The products are rounded before they are added, as on a CPU. An overlap can lie just on its limit.
  __device__ bool covers(const Box& other, float most) const {
    float sides[2];
    for (int axis = 0; axis < 2; ++axis) {
      sides[axis] = fminf(high[axis], other.high[axis]) - fmaxf(low[axis], other.low[axis]);
    }
    if (group != other.group || !(sides[0] > 0 && sides[1] > 0)) return false;
    const float shared = __fmul_rn(sides[0], sides[1]);
    return shared / (area + other.area - shared) > most;
  }
};

template <bool IsCentered>
__device__ Box box_of(const float* given, int group) {
  Box box;
  for (int axis = 0; axis < 2; ++axis) {
    const float first = given[axis], second = given[axis + 2];
    box.low[axis] = IsCentered ? first - second / 2 : first < second ? first : second;
    box.high[axis] = IsCentered ? first + second / 2 : first < second ? second : first;
  }
  box.area = __fmul_rn(box.high[0] - box.low[0], box.high[1] - box.low[1]);
  box.group = group;
  return box;
}

// The boxes of one row of scores that survive, best first, and then -1. `Rows` rows share their boxes.
// With `groups`, a box covers only those of its own group. Without `least`, any score will do.
//
// The best boxes that are left are sorted, one for each thread. In each turn the first of them that is still there
// is kept, and each thread asks whether that covers its own.
template <int Threads, int Boxes, int Rows, int Room, bool IsCentered>
__device__ void suppress(size_t row, const float* boxes, const float* scores, const int64_t* groups,
                         const int64_t* used, const int64_t* most, const float* overlap, const float* least,
                         int64_t* kept) {
  __shared__ Rank<float> list[Threads];
  __shared__ Box listed[Threads];
  __shared__ int candidates, firsts[3];
  boxes += row / Rows * Boxes * 4, scores += row * Boxes, kept += row * Room;
  const int thread = threadIdx.x, length = *used, wanted = *most < 0 ? 0 : *most < Room ? *most : Room;
  const float most_overlap = *overlap, least_score = least ? *least : 0;
  const auto is_candidate = [=](int at) { return !least || scores[at] > least_score; };
  const auto box_at = [=](size_t at) { return box_of<IsCentered>(boxes + 4 * at, groups ? groups[row * Boxes + at] : 0); };

  if (thread == 0) candidates = 0, firsts[0] = Threads;
  __syncthreads();
  int own = 0, found = 0, turn = 0;
  for (int at = thread; at < length; at += Threads) own += is_candidate(at);
  atomicAdd(&candidates, own);
  __syncthreads();
  Rank<float> next = 0;
  for (int left = candidates; left > 0 && found < wanted; left -= Threads) {
    const int count = left < Threads ? left : Threads;
    const auto rank_at = [=](int at) {
      const Rank<float> rank = rank_of<true>(scores[at], at);
      return is_candidate(at) && rank >= next ? rank : ~Rank<float>{0};
    };
    list_first<Threads, float>(rank_at, length, count, list);
    next = list[count - 1] + 1;
    bool is_there = thread < count;
    const uint32_t place = static_cast<uint32_t>(list[is_there ? thread : 0]);
    const Box box = listed[thread] = box_at(place);
    for (int earlier = 0; earlier < found && is_there; ++earlier) {
      is_there = !box_at(kept[earlier]).covers(box, most_overlap);
    }
    while (found < wanted) {
      // Three slots take turns, so that one barrier parts this turn's writes from the reads of the last.
      int& first = firsts[turn];
      turn = (turn + 1) % 3;
      if (is_there) atomicMin(&first, thread);
      if (thread == 0) firsts[turn] = Threads;
      __syncthreads();
      if (first == Threads) break;
      if (first == thread) kept[found] = place;
      is_there = is_there && first != thread && !listed[first].covers(box, most_overlap);
      ++found;
    }
  }
  for (int at = found + thread; at < Room; at += Threads) kept[at] = -1;
}

// The places where `x` is true, as many as there is room for, and then zeros. `found` counts them all.
template <int Threads, int Length, int Room>
__device__ void non_zero(size_t, const bool* x, int64_t* places, int64_t* found) {
  constexpr int kShare = (Length - 1) / Threads + 1;
  __shared__ int counts[Threads];
  const int thread = threadIdx.x, start = thread * kShare, end = start + kShare < Length ? start + kShare : Length;
  int own = 0, before = 0, total = 0;
  for (int at = start; at < end; ++at) own += x[at];
  counts[thread] = own;
  __syncthreads();
  for (int other = 0; other < Threads; ++other) before += other < thread ? counts[other] : 0, total += counts[other];
  for (int at = start; at < end && before < Room; ++at) {
    if (x[at]) places[before++] = at;
  }
  for (int at = total + thread; at < Room; at += Threads) places[at] = 0;
  if (thread == 0) *found = total;
}

}  // namespace wb
