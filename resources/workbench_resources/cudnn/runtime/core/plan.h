// The ways to compute an operation. Each has a name, under which it is written down and made again.
#pragma once

#include <utility>

#include "core/device.h"

struct cudnnContext;
struct cublasLtContext;

namespace wb {

// What plans run with.
class Context {
 public:
  Context(int device, Memory memory, List<const Family*> families);

  Memory memory;
  const cudaDeviceProp device;
  const List<const Family*> families;
  // Whether the last step ended at its first pixels. The next starts at the end that is still in the cache.
  bool wrote_backwards = false;
  // For a kernel that can start at either end: whether it goes backwards.
  bool turn_around() { return wrote_backwards = !wrote_backwards; }

  // The weights that the next steps need and that no kernel has yet brought into the cache, as offsets.
  std::pair<size_t, size_t> upcoming_weights;
  std::pair<size_t, size_t> take_upcoming_weights() {
    return std::exchange(upcoming_weights, {upcoming_weights.second, upcoming_weights.second});
  }

  cudaStream_t stream() const { return stream_.get(); }
  // Made on first use: a network that needs neither library never loads its kernels.
  cudnnContext* cudnn();
  cublasLtContext* cublas();
  static std::string libraries();
  // The GPU memory behind its stream and its handles.
  size_t own_size() const;
  char* workspace() const { return workspace_.get(); }
  void resize_workspace(size_t size);
  size_t workspace_size() const { return workspace_size_; }

 private:
  Stream stream_ = make_stream();
  std::shared_ptr<cudnnContext> cudnn_;
  std::shared_ptr<cublasLtContext> cublas_;
  DeviceMemory workspace_;
  size_t workspace_size_ = 0;
};

// One plan serves all operations of the same shape.
class Plan {
 public:
  virtual ~Plan() = default;
  // The first call for each operation may load kernels and allocate, so it is never recorded in a graph.
  virtual void enqueue(const Operation& operation, Context& context) const = 0;
  virtual size_t workspace_size() const { return 0; }
  // The GPU memory that it has allocated for itself.
  virtual size_t own_size() const { return 0; }
  virtual bool uses_tensor_cores() const = 0;
  // Whether it also does the work of a convolution's shortcut, whose own step is then left out.
  virtual bool includes_shortcut() const { return false; }
};

template <class Kind>
class PlanFor : public Plan {
 public:
  void enqueue(const Operation& operation, Context& context) const final {
    run(static_cast<const Kind&>(operation), context);
  }

 private:
  virtual void run(const Kind& layer, Context& context) const = 0;
};

struct Candidate {
  std::string name;  // Its first word is its family's.
  // Throws if this machine cannot run it after all.
  std::function<std::shared_ptr<Plan>()> make;
  // For a quantized layer that is run in fp16: the time without the conversions.
  float fp16_microseconds = 0;
};

struct Family {
  const char* name;
  // Empty for an operation that it has no kernel for.
  std::vector<Candidate> (*candidates)(const Operation& operation, Context& context);
  // Makes the plan of a name, or null. A family needs this if listing its candidates is slow.
  std::shared_ptr<Plan> (*restore)(const std::string& name, const Operation& operation, Context& context);
  // Its first candidate is no better a guess than any other.
  bool needs_timing;
};

// The shortcut of an operation, or null.
inline const Convolution* shortcut_of(const Operation* operation) {
  const Convolution* layer = operation ? operation->as<Convolution>() : nullptr;
  return layer ? layer->shortcut : nullptr;
}

// The compute capability of the code that this GPU runs, which may be below its own. 86 stands for 8.6.
int compiled_capability();

// Whether the GPU has compute capability 9.0 exactly, and the runtime was compiled for sm_90a.
bool has_hopper_kernels(const Context& context);

// Computes every `stride`th output, each in one thread. All other plans are checked against this.
void enqueue_direct(const Operation& operation, int stride, Context& context);
size_t direct_workspace_size(const Operation& operation);

// Applies bias, residual and activation to a bare convolution's `sums`, which may lie in the layer's output.
void enqueue_epilogue(const Convolution& layer, void* sums, Context& context);

// Bare sums that would overwrite the residual take this much of the start of the workspace.
inline size_t bare_sums_size(const Convolution& layer) {
  return layer.is_in_place() ? (layer.output_bytes() + 255) / 256 * 256 : 0;
}

}  // namespace wb
