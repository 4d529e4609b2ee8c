// Errors, and owners of CUDA's objects.
#pragma once

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "api.h"

namespace wb {

struct Error : std::runtime_error {
  Error(Status status, const std::string& message) : std::runtime_error(message), status(status) {}
  Status status;
};

constexpr int divide_up(int number, int divisor) { return (number + divisor - 1) / divisor; }

// Throws if `result` is a failure. `action` completes the sentence "Cannot ...".
void check(cudaError_t result, const std::string& action);

template <auto Destroy>
struct Destroyer {
  template <class T>
  void operator()(T* object) const {
    Destroy(object);
  }
};
template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

using DeviceMemory = Owned<char*, cudaFree>;
using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Graph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

DeviceMemory allocate(size_t size, const std::string& purpose);
// What an allocation takes from the GPU. The driver gives a large one whole pages, and lets small ones share
// a page, across whose end none lies.
constexpr size_t footprint(size_t size) {
  constexpr size_t kPage = size_t{2} << 20;
  return size == 0 || size > kPage ? (size + kPage - 1) / kPage * kPage : kPage / (kPage / size);
}
Stream make_stream();

// The work that `enqueue` puts on `stream`, as a graph.
Graph capture(cudaStream_t stream, const std::function<void()>& enqueue);

// The milliseconds that each of `runs` launches takes on the GPU.
std::vector<float> time_graph(const Graph& graph, cudaStream_t stream, int runs);

struct Launch {
  int blocks, threads;
  int cluster = 1;
  size_t shared_size = 0;
  // All blocks run at the same time, so they may wait for each other.
  bool is_cooperative = false;
};

// The compute capability that `kernel` was compiled for. 86 stands for 8.6.
int ptx_version(const void* kernel);

// Lets `kernel` be launched with more than the usual 48 KB of shared memory.
void allow_shared_memory(const void* kernel, size_t size);

// The most blocks, up to `shape.blocks`, that this GPU can run `kernel` with in one cluster.
int largest_cluster(const void* kernel, const Launch& shape);

// Launches a kernel that takes one argument and calls `await_inputs` before it touches the arena.
void launch(const void* kernel, const Launch& shape, cudaStream_t stream, const void* argument);

// The same with one thread for each of `count` items.
template <class Argument>
void launch_each(void (*kernel)(Argument), int count, cudaStream_t stream, const Argument& argument) {
  constexpr int kThreads = 256;
  launch(reinterpret_cast<const void*>(kernel), {divide_up(count, kThreads), kThreads}, stream, &argument);
}

// Makes a device current, and gives the caller's back at the end of the scope.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  DeviceScope(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  int device_;
  int previous_ = 0;
};

}  // namespace wb
