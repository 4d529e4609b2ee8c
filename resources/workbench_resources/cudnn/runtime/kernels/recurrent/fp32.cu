#include "kernels/recurrent/plans.cuh"

namespace wb {
namespace {

template <int Depth, int Lanes>
recurrent::Variant variant() {
  return recurrent::variant<recurrent::ScalarProduct<float, Depth, Lanes>>();
}

std::vector<Candidate> candidates(const Operation& operation, Context& context) {
  return recurrent::candidates(operation, context, Type::fp32,
                               {variant<64, 8>(), variant<128, 8>(), variant<256, 8>(), variant<256, 16>(),
                                variant<512, 16>(), variant<1024, 32>()});
}

}  // namespace

const Family kRecurrentFp32 = {"persistent", candidates, nullptr, false};

}  // namespace wb
