#include <cublasLt.h>
#include <cudnn.h>

#include "core/plan.h"

namespace wb {
namespace {

cudaDeviceProp properties_of(int device) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device), "read the GPU's properties");
  return properties;
}

}  // namespace

Context::Context(int device, Memory memory, List<const Family*> families)
    : memory(memory), device(properties_of(device)), families(families) {}

cudnnHandle_t Context::cudnn() {
  if (!cudnn_) {
    cudnnHandle_t handle = nullptr;
    cudnnStatus_t status = cudnnCreate(&handle);
    Owned<cudnnHandle_t, cudnnDestroy> owner(status == CUDNN_STATUS_SUCCESS ? handle : nullptr);
    if (owner) status = cudnnSetStream(handle, stream());
    if (status != CUDNN_STATUS_SUCCESS) {
      throw Error(kFailed, std::string("Cannot start cuDNN: ") + cudnnGetErrorString(status) + ".");
    }
    cudnn_ = {owner.release(), cudnnDestroy};
  }
  return cudnn_.get();
}

cublasLtHandle_t Context::cublas() {
  if (!cublas_) {
    cublasLtHandle_t handle = nullptr;
    const cublasStatus_t status = cublasLtCreate(&handle);
    if (status != CUBLAS_STATUS_SUCCESS) {
      throw Error(kFailed, std::string("Cannot start cuBLASLt: ") + cublasLtGetStatusString(status) + ".");
    }
    cublas_ = {handle, cublasLtDestroy};
  }
  return cublas_.get();
}

size_t Context::own_size() const {
  // No call tells these. They are what each takes on an H200, with CUDA 13.0 and cuDNN 9.19.
  constexpr size_t kStream = size_t{550} << 10, kCudnnHandle = size_t{9} << 20;
  return kStream + (cudnn_ ? kCudnnHandle : 0);
}

void Context::resize_workspace(size_t size) {
  if (size == workspace_size_) return;
  workspace_ = allocate(size, "the libraries' workspace");
  workspace_size_ = size;
}

std::string Context::libraries() {
  return "cuDNN " + std::to_string(cudnnGetVersion()) + ", cuBLASLt " + std::to_string(cublasLtGetVersion());
}

}  // namespace wb
