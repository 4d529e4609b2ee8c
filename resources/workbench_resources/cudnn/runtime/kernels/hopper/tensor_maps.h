// Describing the operands of a convolution or an attention to the copy engine of compute capability 9.0.
#pragma once

#include "kernels/hopper/problem.h"

namespace wb::hopper {

// A convolution as the kernel walks it. With few channels, a whole row of the filter counts as one tap with
// more of them, since its pixels are adjacent.
struct Walk {
  Walk(const Convolution& layer, const Tile& tile);

  int channels, chunks;  // Of one group.
  Pair input, kernel;

  int steps() const { return kernel.h * kernel.w * chunks; }
};

// `problem` has the shape of the loads. Along an axis that it slides on, they are of the padded image's own
// pixels, in order.
Source source_of(const Convolution& layer, const Memory& memory, const Tile& tile, const Problem& problem);

// Boxes of `box_rows` by 64 columns from one of an attention's tensors, which has `rows` in each head.
CUtensorMap heads_map(const Attention& layer, const Heads& x, int rows, int box_rows, const Memory& memory);

}  // namespace wb::hopper
