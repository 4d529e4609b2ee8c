#include <algorithm>
#include <numeric>

#include "kernels/primitives.cuh"
#include "tuning/validation.h"

namespace wb {
namespace {

constexpr int kBlocks = 512, kThreads = 256;
// The multiplications that the direct kernel gets through in a few milliseconds.
constexpr int64_t kMostCheckedTerms = int64_t{1} << 31;

template <class T>
__global__ void fill_tensor(T* tensor, size_t count) {
  for (size_t i = blockIdx.x * kThreads + threadIdx.x; i < count; i += kBlocks * kThreads) {
    uint32_t bits = static_cast<uint32_t>(i + count) * 0x9e3779b1u;
    bits = (bits ^ bits >> 15) * 0x85ebca6bu;
    bits = (bits ^ bits >> 13) * 0xc2b2ae35u;
    const float x = static_cast<float>(bits >> 8) / (1 << 23) - 1.0f;
    // Quantized values reach their limits, but most are small, as those of a real tensor are.
    const float tail = powf(x * x, 3);
    tensor[i] = static_cast<T>(kTypeOf<T> == Type::uint8 ? 255 * tail : sizeof(T) == 1 ? 448 * x * tail : x);
  }
}

// Finds the largest error and the largest expected magnitude. As bits, floats above 0 sort like integers, NaN
// last.
template <class T>
__global__ void compare(const T* actual, const T* expected, Region region, int stride, unsigned* extremes) {
  float error[1] = {}, magnitude[1] = {};
  for (int64_t i = int64_t{blockIdx.x * kThreads + threadIdx.x} * stride; i < region.count;
       i += int64_t{kBlocks * kThreads} * stride) {
    const int place = region.place_of(static_cast<int>(i));
    const ComputeType<T> wanted = static_cast<ComputeType<T>>(expected[place]);
    if (!isfinite(static_cast<double>(wanted))) continue;
    const float off = fabsf(static_cast<float>(static_cast<ComputeType<T>>(actual[place]) - wanted));
    // A sum that is all but the same can be rounded to the next fp8, which is up to an eighth away.
    error[0] = max(error[0], kTypeOf<T> == Type::fp8 ? off - fabsf(static_cast<float>(wanted)) / 8 : off);
    magnitude[0] = max(magnitude[0], fabsf(static_cast<float>(wanted)));
  }
  all_reduce<32, max<float>>(error);
  all_reduce<32, max<float>>(magnitude);
  if (threadIdx.x % 32 == 0) {
    atomicMax(&extremes[0], __float_as_uint(error[0]));
    atomicMax(&extremes[1], __float_as_uint(magnitude[0]));
  }
}

// It shares no factor with any axis, so the sample reaches every channel and every column.
int sampling_stride(const Footprint& footprint) {
  const int count = footprint.output.count;
  int stride = 1 + static_cast<int>(int64_t{count} * footprint.terms / kMostCheckedTerms);
  while (std::gcd(stride, count) > 1) ++stride;
  return stride;
}

float allowed_error(Arithmetic arithmetic, Type output, float magnitude) {
  if (output == Type::uint8) return 2;
  // Some tensor cores keep only 13 bits of a sum of fp8 products.
  if (arithmetic == Arithmetic::fp8) return magnitude * 2e-2f;
  if (arithmetic == Arithmetic::fp64) return magnitude * 1e-13f;
  // A kernel that rounds to tf32 is off by about 3e-4, so it cannot pass as fp32.
  if (arithmetic == Arithmetic::fp32) return magnitude * 1e-5f;
  return magnitude * (arithmetic == Arithmetic::bf16 ? 2e-2f : 4e-3f);
}

}  // namespace

void fill_randomly(void* tensor, size_t count, Type type, cudaStream_t stream) {
  with_type(type, [&](auto zero) {
    fill_tensor<<<kBlocks, kThreads, 0, stream>>>(static_cast<decltype(zero)*>(tensor), count);
  });
  check(cudaGetLastError(), "make test data");
}

Validator::Validator(const Operation& operation, Context& context)
    : operation_(operation),
      context_(context),
      footprint_(footprint_of(operation)),
      stride_(sampling_stride(footprint_)),
      before_(allocate(footprint_.output.bytes(), "tuning")),
      expected_(allocate(footprint_.output.bytes(), "tuning")),
      extremes_(allocate(2 * sizeof(float), "tuning")) {
  void* y = context.memory.tensor<char>(footprint_.output.offset);
  // These bits are NaN in every type of float, so an output that is never written shows.
  check(cudaMemsetAsync(y, 0xff, footprint_.output.bytes(), context.stream()), "clear the output");
  for (const Region& input : footprint_.inputs) {
    fill_randomly(context.memory.tensor<char>(input.offset), input.extent(), input.type, context.stream());
  }
  context.resize_workspace(std::max(context.workspace_size(), direct_workspace_size(operation)));
  if (shortcut_of(&operation)) enqueue_direct(*shortcut_of(&operation), stride_, context);
  copy_output(before_.get(), y);
  enqueue_direct(operation, stride_, context);
  copy_output(expected_.get(), y);
}

void Validator::copy_output(void* to, const void* from) {
  check(cudaMemcpyAsync(to, from, footprint_.output.bytes(), cudaMemcpyDeviceToDevice, context_.stream()),
        "copy an output");
}

bool Validator::accepts(const Plan& plan) {
  const cudaStream_t stream = context_.stream();
  const Region& output = footprint_.output;
  void* y = context_.memory.tensor<char>(output.offset);
  unsigned* extremes = reinterpret_cast<unsigned*>(extremes_.get());
  copy_output(y, before_.get());
  check(cudaMemsetAsync(extremes, 0, 2 * sizeof(float), stream), "clear the comparison");
  plan.enqueue(operation_, context_);
  with_type(output.type, [&](auto zero) {
    using T = decltype(zero);
    compare<<<kBlocks, kThreads, 0, stream>>>(static_cast<T*>(y), reinterpret_cast<T*>(expected_.get()),
                                              output, stride_, extremes);
  });
  check(cudaGetLastError(), "compare outputs");
  float found[2] = {};
  check(cudaMemcpyAsync(found, extremes, sizeof found, cudaMemcpyDeviceToHost, stream),
        "read the comparison");
  check(cudaStreamSynchronize(stream), "run a kernel");
  return found[0] <= allowed_error(operation_.arithmetic, output.type, found[1]);
}

float time_alone(const std::function<void()>& enqueue, Context& context) {
  const auto fastest = [&](int repeats, int runs) {
    const Graph graph = capture(context.stream(), [&] {
      for (int i = 0; i < repeats; ++i) enqueue();
    });
    const std::vector<float> times = time_graph(graph, context.stream(), runs);
    return *std::min_element(times.begin(), times.end()) * 1000 / repeats;
  };
  // A short kernel is repeated inside the graph, or the graph's own launch would be all that is measured.
  const float once = fastest(1, 1);
  return once > 300 ? once : once > 60 ? fastest(3, 2) : fastest(8, 3);
}

std::string one_decimal(float number) {
  const long tenths = std::lround(number * 10);
  return std::to_string(tenths / 10) + "." + std::to_string(tenths % 10);
}

}  // namespace wb
