// How the blocks that share a recurrent layer's units give each other their slices of the hidden state.
//
// Every block has a copy of the whole state in shared memory, twice: it reads one while the next is written.
// No block can get more than a step ahead of another, so two are enough and no barrier joins the blocks.
#pragma once

#include "kernels/cluster.cuh"
#include "kernels/tensor_cores.cuh"

namespace wb::recurrent {

// A group of blocks runs some samples in one direction.
struct Group {
  int blocks;
  // log2 of the bytes of a block's slice of one sample's state, and of `blocks` rounded up.
  int slice_bits, block_bits;
  // For blocks that form no cluster: zeroed global memory, with two mailboxes for each group.
  ulonglong2* mailboxes;
  int mailbox_size;
};

template <int StateBytes, int RowBytes>
class Exchange {
 public:
  __device__ Exchange(const Group& group, int number, int block, int samples, uint64_t* barriers)
      : group_(group),
        number_(number),
        block_(block),
        samples_(samples),
        barriers_{shared_address(barriers)} {
    plan_messages();
  }

  // Returns once every block may write to the states of the others.
  __device__ void start() const {
#if __CUDA_ARCH__ >= 900
    if (is_cluster_) {
      if (threadIdx.x < 2) barriers_[threadIdx.x].init(1);
      publish_barriers();
      asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
    }
#endif
    __syncthreads();
  }

  // The block has written its own slice of `states`. Returns once it can read all of them. `meanwhile` is
  // called when there is nothing to do but wait.
  template <class Action>
  __device__ void complete(uint32_t states, int step, const Action& meanwhile) const {
    __syncthreads();
    if (is_cluster_) send_in_cluster(states, step);
    if (group_.mailboxes) send_through_memory(states, step);
    meanwhile();
    if (is_cluster_) receive_in_cluster(step);
    if (group_.mailboxes) receive_through_memory(states, step);
  }

 private:
  static constexpr int kRowMessages = StateBytes / 8;

  // A block stores its slice straight into the others' shared memory, where a barrier counts the bytes.
  // A thread sends the same 16 bytes of some samples to one block.
  __device__ void plan_messages() {
    const int piece_bits = group_.slice_bits - 4, sample_bits = piece_bits + group_.block_bits;
    const int sample = threadIdx.x >> sample_bits;
    receiver_ = low_bits(threadIdx.x, sample_bits) >> piece_bits;
    first_byte_ = sample * RowBytes + (block_ << group_.slice_bits) + 16 * low_bits(threadIdx.x, piece_bits);
    if (receiver_ == block_ || receiver_ >= group_.blocks) first_byte_ = samples_ * RowBytes;
    next_byte_ = (blockDim.x >> sample_bits) * RowBytes;
  }

  __device__ void send_in_cluster([[maybe_unused]] uint32_t states, [[maybe_unused]] int step) const {
#if __CUDA_ARCH__ >= 900
#pragma unroll 1
    for (int byte = first_byte_; byte < samples_ * RowBytes; byte += next_byte_) {
      send_to_block(states + byte, barrier_of(step), receiver_);
    }
    if (threadIdx.x == blockDim.x - 1) {
      barrier_of(step).arrive_expecting(samples_ * (group_.blocks - 1) << group_.slice_bits);
    }
#endif
  }

  __device__ void receive_in_cluster([[maybe_unused]] int step) const {
#if __CUDA_ARCH__ >= 900
    barrier_of(step).wait_for_cluster(unsigned(step) / 2 % 2);
#endif
  }

  __device__ Barrier barrier_of(unsigned step) const { return barriers_[step % 2]; }

  // Each 64-bit word holds 4 bytes of a state and the number of its step, and is written and read whole. So
  // a reader polls the data itself, and needs neither a flag nor a fence.
  __device__ void send_through_memory(uint32_t states, int step) const {
    const int bits = group_.slice_bits - 3;
    const uint64_t stamp = stamp_of(step);
#pragma unroll 1
    for (int i = threadIdx.x; i < samples_ << bits; i += blockDim.x) {
      const int message = (i >> bits) * kRowMessages + (block_ << bits) + low_bits(i, bits);
      const uint2 data = *place(states, message);
      asm volatile("st.relaxed.gpu.global.v2.u64 [%0], {%1, %2};" ::"l"(mailbox_of(step) + message),
                   "l"(stamp | data.x), "l"(stamp | data.y)
                   : "memory");
    }
  }

  __device__ void receive_through_memory(uint32_t states, int step) const {
    constexpr int kTogether = 2;
    const uint64_t stamp = stamp_of(step);
    const auto is_awaited = [&](int message) {
      const int block = unsigned(message) % kRowMessages >> (group_.slice_bits - 3);
      return message < samples_ * kRowMessages && block != block_ && block < group_.blocks;
    };
#pragma unroll 1
    for (int first = threadIdx.x; first < samples_ * kRowMessages; first += kTogether * blockDim.x) {
      ulonglong2 words[kTogether];
      bool has_all;
      do {
#pragma unroll
        for (int i = 0; i < kTogether; ++i) {
          words[i] = {stamp, stamp};
          if (!is_awaited(first + i * blockDim.x)) continue;
          asm volatile("ld.relaxed.gpu.global.v2.u64 {%0, %1}, [%2];"
                       : "=l"(words[i].x), "=l"(words[i].y)
                       : "l"(mailbox_of(step) + first + i * blockDim.x)
                       : "memory");
        }
        has_all = true;
#pragma unroll
        for (const ulonglong2& pair : words) has_all &= ((pair.x ^ stamp) | (pair.y ^ stamp)) >> 32 == 0;
      } while (!has_all);
#pragma unroll
      for (int i = 0; i < kTogether; ++i) {
        const int message = first + i * blockDim.x;
        if (is_awaited(message)) *place(states, message) = {uint32_t(words[i].x), uint32_t(words[i].y)};
      }
    }
    __syncthreads();
  }

  __device__ ulonglong2* mailbox_of(unsigned step) const {
    return group_.mailboxes + (2 * number_ + step % 2) * group_.mailbox_size;
  }
  __device__ static uint64_t stamp_of(int step) { return uint64_t(step + 1) << 32; }
  __device__ static uint2* place(uint32_t states, unsigned message) {
    return static_cast<uint2*>(
        __cvta_shared_to_generic(states + message / kRowMessages * RowBytes + message % kRowMessages * 8));
  }
  __device__ static int low_bits(int number, int bits) { return number & ((1 << bits) - 1); }

  const Group& group_;
  const int number_, block_, samples_;
  const Barrier barriers_;
  const bool is_cluster_ = group_.blocks > 1 && !group_.mailboxes;
  int receiver_, first_byte_, next_byte_;
};

}  // namespace wb::recurrent
