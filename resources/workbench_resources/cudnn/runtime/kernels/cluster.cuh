// Barriers and messages between the blocks of a cluster, from compute capability 9.0 on. Shared memory is
// addressed by 32-bit offsets.
#pragma once

#include <cstdint>

namespace wb {

// The same place in the shared memory of block `rank` of the cluster.
__device__ inline uint32_t in_block(uint32_t address, int rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

// A barrier in shared memory that counts arrivals and bytes, and flips its phase when it has all of both.
struct Barrier {
  uint32_t address;

  __device__ Barrier operator[](int index) const { return {address + 8 * index}; }
  __device__ void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals));
  }
  __device__ void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  __device__ void arrive_in(int rank) const {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_block(address, rank)) : "memory");
  }
  __device__ void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }
  __device__ void wait(int phase) const {
    asm volatile(
        "{\n.reg .pred done;\nagain:\n"
        "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n@!done bra again;\n}" ::"r"(address),
        "r"(phase)
        : "memory");
  }
  // For bytes that other blocks of the cluster send.
  __device__ void wait_for_cluster(int phase) const {
    asm volatile(
        "{\n.reg .pred done;\nagain:\n"
        "mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 done, [%0], %1;\n@!done bra again;\n}" ::
            "r"(address),
        "r"(phase)
        : "memory");
  }
};

__device__ inline void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

__device__ inline void sync_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed;\nbarrier.cluster.wait;" ::: "memory");
}

// Sends four words to the shared memory of block `rank` of the cluster, and counts them on its barrier.
template <class T>
__device__ void send(int rank, uint32_t to, Barrier done, const T* four) {
  const auto bits = [&](int i) { return reinterpret_cast<const uint32_t&>(four[i]); };
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(
          in_block(to, rank)),
      "r"(in_block(done.address, rank)), "r"(bits(0)), "r"(bits(1)), "r"(bits(2)), "r"(bits(3))
      : "memory");
}

template <class T>
__device__ void load_shared(T* four, uint32_t from) {
  const auto bits = [&](int i) -> uint32_t& { return reinterpret_cast<uint32_t&>(four[i]); };
  asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(bits(0)), "=r"(bits(1)), "=r"(bits(2)), "=r"(bits(3))
               : "r"(from)
               : "memory");
}

// Copies 16 bytes to the same place in another block, whose barrier counts them.
__device__ inline void send_to_block(uint32_t address, Barrier done, int rank) {
  uint32_t four[4];
  load_shared(four, address);
  send(rank, address, done, four);
}

}  // namespace wb
