#include "core/device.h"

#include <algorithm>

namespace wb {

void check(cudaError_t result, const std::string& action) {
  if (result == cudaSuccess) return;
  cudaGetLastError();  // Or the next launch would report it again.
  const std::string message = "Cannot " + action + ": " + cudaGetErrorString(result) + ".";
  switch (result) {
    case cudaErrorMemoryAllocation:
      throw Error(kOutOfMemory, message + " Free some of the GPU's memory, or use a smaller batch.");
    case cudaErrorNoDevice:
    case cudaErrorInsufficientDriver:
    case cudaErrorStubLibrary:
      throw Error(kNoDevice, "This engine needs an NVIDIA GPU with a driver for CUDA " +
                                 std::to_string(CUDART_VERSION / 1000) + " or later, and none was found (" +
                                 cudaGetErrorString(result) + ").");
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction:
    case cudaErrorUnsupportedPtxVersion:
      throw Error(kNoDevice, message + " Compile the engine for this GPU's compute capability.");
    default:
      throw Error(kFailed, message);
  }
}

DeviceMemory allocate(size_t size, const std::string& purpose) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, std::max<size_t>(size, 1)),
        "allocate " + std::to_string(size) + " bytes for " + purpose);
  return DeviceMemory(static_cast<char*>(memory));
}

Stream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  return Stream(stream);
}

Graph capture(cudaStream_t stream, const std::function<void()>& enqueue) {
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "start a graph");
  cudaGraph_t recorded = nullptr;
  try {
    enqueue();
  } catch (...) {
    if (cudaStreamEndCapture(stream, &recorded) == cudaSuccess) cudaGraphDestroy(recorded);
    cudaGetLastError();
    throw;
  }
  check(cudaStreamEndCapture(stream, &recorded), "record a graph");
  const Owned<cudaGraph_t, cudaGraphDestroy> owner(recorded);
  cudaGraphExec_t graph = nullptr;
  check(cudaGraphInstantiateWithFlags(&graph, recorded, 0), "instantiate a graph");
  return Graph(graph);
}

std::vector<float> time_graph(const Graph& graph, cudaStream_t stream, int runs) {
  // Runs are queued in groups, so that the GPU does not wait for the host between them.
  constexpr int kGroup = 128;
  std::vector<Owned<cudaEvent_t, cudaEventDestroy>> events;
  for (int i = 0; i <= std::min(runs, kGroup); ++i) {
    cudaEvent_t event = nullptr;
    check(cudaEventCreate(&event), "create an event");
    events.emplace_back(event);
  }
  std::vector<float> milliseconds(runs);
  for (int first = 0; first < runs; first += kGroup) {
    const int count = std::min(runs - first, kGroup);
    for (int i = 0; i <= count; ++i) {
      check(cudaGraphLaunch(graph.get(), stream), "launch the graph");
      check(cudaEventRecord(events[i].get(), stream), "record an event");
    }
    check(cudaStreamSynchronize(stream), "run the graph");
    for (int i = 0; i < count; ++i) {
      check(cudaEventElapsedTime(&milliseconds[first + i], events[i].get(), events[i + 1].get()),
            "read a timer");
    }
  }
  return milliseconds;
}

int ptx_version(const void* kernel) {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel), "load a kernel");
  return attributes.ptxVersion;
}

void allow_shared_memory(const void* kernel, size_t size) {
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(size)),
        "reserve shared memory");
}

int largest_cluster(const void* kernel, const Launch& shape) {
  if (shape.blocks == 1 || ptx_version(kernel) < 90) return 1;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1), "allow a cluster");
  const cudaLaunchConfig_t config{
      dim3(shape.blocks), dim3(shape.threads), shape.shared_size, nullptr, nullptr, 0};
  int most = 1;
  check(cudaOccupancyMaxPotentialClusterSize(&most, kernel, &config), "find the largest cluster");
  return std::clamp(most, 1, shape.blocks);
}

void launch(const void* kernel, const Launch& shape, cudaStream_t stream, const void* argument) {
  cudaLaunchAttribute attributes[2] = {};
  cudaLaunchConfig_t config{
      dim3(shape.blocks), dim3(shape.threads), shape.shared_size, stream, attributes, 0};
  if (shape.is_cooperative) {
    attributes[0].id = cudaLaunchAttributeCooperative;
    attributes[0].val.cooperative = 1;
    config.numAttrs = 1;
  } else if (ptx_version(kernel) >= 90) {  // Clusters and overlapping launches begin there.
    attributes[0].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[0].val.programmaticStreamSerializationAllowed = 1;
    attributes[1].id = cudaLaunchAttributeClusterDimension;
    attributes[1].val.clusterDim = {static_cast<unsigned>(shape.cluster), 1, 1};
    config.numAttrs = shape.cluster > 1 ? 2 : 1;
  }
  void* arguments[] = {const_cast<void*>(argument)};
  check(cudaLaunchKernelExC(&config, kernel, arguments), "launch a kernel");
}

DeviceScope::DeviceScope(int device) : device_(device) {
  check(cudaGetDevice(&previous_), "find the current GPU");
  check(cudaSetDevice(device), "use GPU " + std::to_string(device));
}

DeviceScope::~DeviceScope() {
  if (previous_ != device_) cudaSetDevice(previous_);
}

}  // namespace wb
