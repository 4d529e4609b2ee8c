#include "kernels/depthwise/sliding_window.cuh"

const wb::Family wb::kDepthwiseBf16 = {"depthwise", depthwise::candidates<__nv_bfloat16>, nullptr, false};
