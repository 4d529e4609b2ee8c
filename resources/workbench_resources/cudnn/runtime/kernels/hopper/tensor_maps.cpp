#include "kernels/hopper/tensor_maps.h"

#include <cudaTypedefs.h>

namespace wb::hopper {
namespace {

// The driver's own functions are looked up, so that the library loads on a machine with no driver.
template <class Function>
Function driver_function(const char* name) {
  void* function = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault),
        std::string("find ") + name);
  if (!function) throw Error(kFailed, std::string("The driver lacks ") + name + ".");
  return reinterpret_cast<Function>(function);
}

void check_map(CUresult result) {
  if (result != CUDA_SUCCESS) throw Error(kFailed, "The copy engine cannot address a tensor of this shape.");
}

CUtensorMapDataType type_of(const Tile& tile) {
  return tile.element_bytes == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16;
}

CUtensorMapSwizzle swizzle_of(const Tile& tile) {
  return tile.row_bytes == 128 ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B;
}

// A tensor that is read in boxes, with its innermost axis first. `strides` are those of the other axes, in
// elements. What lies outside it reads as 0.
CUtensorMap box_map(const void* address, const Tile& tile, const std::vector<int>& shape,
                    std::vector<cuuint64_t> strides, const std::vector<int>& box_shape) {
  static const auto encode = driver_function<PFN_cuTensorMapEncodeTiled_v12000>("cuTensorMapEncodeTiled");
  const std::vector<cuuint64_t> sizes(shape.begin(), shape.end());
  const std::vector<cuuint32_t> box(box_shape.begin(), box_shape.end());
  for (cuuint64_t& stride : strides) stride *= tile.element_bytes;
  const cuuint32_t every_element[] = {1, 1, 1, 1};
  CUtensorMap map;
  check_map(encode(&map, type_of(tile), static_cast<cuuint32_t>(sizes.size()), const_cast<void*>(address),
                   sizes.data(), strides.data(), box.data(), every_element, CU_TENSOR_MAP_INTERLEAVE_NONE,
                   swizzle_of(tile), CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  return map;
}

CUtensorMap patch_map(const void* address, const Convolution& layer, const Tile& tile, int rows, Pair slide) {
  static const auto encode = driver_function<PFN_cuTensorMapEncodeIm2col_v12000>("cuTensorMapEncodeIm2col");
  const Walk walk(layer, tile);
  const cuuint64_t pixel_bytes = tile.element_bytes * cuuint64_t(layer.x_pitch());
  const cuuint64_t sizes[] = {cuuint64_t(walk.channels * layer.groups), cuuint64_t(walk.input.w),
                              cuuint64_t(walk.input.h), cuuint64_t(layer.batch)};
  const cuuint64_t strides[] = {pixel_bytes, pixel_bytes * layer.input.w,
                                pixel_bytes * layer.input.w * layer.input.h};
  // The range of the windows' corners, measured from the first and from the last pixel. When sliding, the
  // padding before a line or an image also serves as the padding after the previous one.
  const int lower[] = {-layer.padding.w, -layer.padding.h};
  const int upper[] = {slide.w > 1 ? 0 : layer.padding.w - (walk.kernel.w - 1) * layer.dilation.w,
                       slide.h > 1 ? 0 : layer.padding.h - (walk.kernel.h - 1) * layer.dilation.h};
  const cuuint32_t steps[] = {1, cuuint32_t(layer.stride.w), cuuint32_t(layer.stride.h), 1};
  CUtensorMap map;
  check_map(encode(&map, type_of(tile), 4, const_cast<void*>(address), sizes, strides, lower, upper,
                   tile.chunk(), rows, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle_of(tile),
                   CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  return map;
}

}  // namespace

Walk::Walk(const Convolution& layer, const Tile& tile) {
  const bool is_adjacent = layer.groups == 1 && layer.x_pitch() == layer.channels;
  const bool merges =
      is_adjacent && layer.channels % tile.chunk() != 0 && layer.padding.w == 0 && layer.dilation.w == 1;
  const int merged = merges ? layer.kernel.w : 1;
  channels = layer.channels / layer.groups * merged;
  chunks = divide_up(channels, tile.chunk());
  input = {layer.input.h, layer.input.w - merged + 1};
  kernel = {layer.kernel.h, layer.kernel.w / merged};
}

CUtensorMap heads_map(const Attention& layer, const Heads& x, int rows, int box_rows, const Memory& memory) {
  Tile tile{};
  tile.element_bytes = 2, tile.row_bytes = 128;
  // An axis of one element has a distance of 0.
  const auto distance = [&](int own) -> cuuint64_t { return own ? own : layer.depth; };
  return box_map(memory.tensor<char>(x.offset), tile, {layer.depth, rows, layer.heads, layer.batch},
                 {distance(x.next_row), distance(x.next_head), distance(x.next_batch)},
                 {tile.chunk(), box_rows, 1, 1});
}

Source source_of(const Convolution& layer, const Memory& memory, const Tile& tile, const Problem& problem) {
  const Walk walk(layer, tile);
  const void* x = memory.tensor<char>(layer.x);
  const bool is_quantized = layer.is_quantized();
  const int rows = problem.pixel_bytes / tile.row_bytes;
  const int filters = is_quantized ? divide_up(layer.filters, kFilterBlock) * kFilterBlock : layer.filters;
  Source source{};
  source.bias = memory.weight<char>(layer.bias);
  source.scales = is_quantized ? memory.weight<float>(layer.requantization.scales) : nullptr;
  source.kernel = walk.kernel;
  source.gathers = {walk.kernel.h / problem.slide.h, walk.kernel.w / problem.slide.w};
  source.stride = layer.stride, source.padding = layer.padding, source.dilation = layer.dilation;
  source.chunks = walk.chunks;
  source.is_matrix = layer.is_matrix();
  source.group_filters = Divisor::of(layer.filters / layer.groups), source.group_channels = walk.channels;
  source.pixels = source.is_matrix ? box_map(x, tile, {walk.channels, layer.pixels()},
                                             {cuuint64_t(layer.x_pitch())}, {tile.chunk(), rows})
                                   : patch_map(x, layer, tile, rows, problem.slide);
  source.weights = box_map(memory.weight<char>(layer.weights), tile,
                           {walk.channels, walk.kernel.h * walk.kernel.w, filters},
                           {cuuint64_t(walk.channels), cuuint64_t(layer.terms())},
                           {tile.chunk(), 1, tile.columns >> problem.is_paired});
  return source;
}

}  // namespace wb::hopper
