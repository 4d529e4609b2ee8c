#include "kernels/depthwise/sliding_window.cuh"

const wb::Family wb::kDepthwiseFp16 = {"depthwise", depthwise::candidates<__half>, nullptr, false};
