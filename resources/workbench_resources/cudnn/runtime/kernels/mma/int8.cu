#include "kernels/mma/plans.cuh"

namespace wb {
namespace {

std::vector<Candidate> candidates(const Operation& operation, Context& context) {
  return mma::Tilings<uint8_t>(operation, context)
      .tiled<32, 4, 1, 1, 64, 3, 4>()
      .tiled<32, 2, 2, 1, 64, 3, 4>()
      .tiled<32, 2, 2, 1, 128, 2, 3>()
      .tiled<48, 2, 2, 1, 128, 3>()
      .tiled<48, 1, 2, 2, 128, 4>()
      .tiled<64, 2, 2, 1, 128, 3>()
      .split<32, 32, 1>()
      .split<16, 32, 1>()
      .candidates;
}

}  // namespace

const Family kMmaInt8 = {"mma", candidates, nullptr, false};

}  // namespace wb
