// The candidates for a convolution on compute capability 9.0.
//
// A variant is a compiled tile size. The rest is chosen at launch: how many blocks share a multiprocessor,
// how they load pixels and weights, and how deep their rings are. Every combination that fits the layer is
// offered.
#include <algorithm>
#include <optional>
#include <set>

#include "kernels/hopper/tensor_maps.h"

namespace wb::hopper {
namespace {

constexpr int kDeepestRing = 12;
constexpr size_t kLargestPrefetch = 12 << 20;
constexpr int kLongestLoad = 1024;  // Pixels: the copy engine's limit.

bool suits(const Convolution& layer) {
  const int reach =
      std::max((layer.kernel.h - 1) * layer.dilation.h, (layer.kernel.w - 1) * layer.dilation.w);
  return layer.channels / layer.groups % 8 == 0 && layer.filters % 8 == 0 &&
         std::max(layer.stride.h, layer.stride.w) <= 8 &&
         std::max({reach, layer.padding.h, layer.padding.w}) < 128;
}

enum Sliding { kGathering, kSlidingAcross, kSlidingBothWays };
enum WeightLoads { kStreamed, kKept, kPaired };

struct Strategy {
  Variant variant;
  int resident;  // Blocks on each multiprocessor.
  bool includes_shortcut;
  Sliding sliding;
  WeightLoads weights;
};

class HopperPlan : public PlanFor<Convolution> {
 public:
  // Empty if the strategy does not fit the layer or the GPU, or makes no sense for them.
  static std::optional<HopperPlan> fit(const Strategy& strategy, const Convolution& layer,
                                       const cudaDeviceProp& device) {
    HopperPlan plan(strategy);
    if (plan.lay_tiles(layer) && plan.deal_tiles(device) && plan.size_rings(device)) return plan;
    return std::nullopt;
  }

  bool uses_tensor_cores() const override { return true; }

  std::string name() const {
    const auto text = [](int number) { return std::to_string(number); };
    const char* const slidings[] = {"", " sliding across", " sliding"};
    const char* const weights[] = {"", " keeping weights", " in pairs"};
    const bool is_lean = tile().element_bytes > 1 && tile().staged_columns < tile().columns;
    return "hopper " + text(tile().rows()) + "x" + text(tile().columns) + "x" + text(tile().chunk()) +
           (is_lean ? " lean" : "") + (tile().in_turns ? " turns " + text(tile().turns()) : "") +
           " splits " + text(tile().splits) + " blocks " + text(blocks()) +
           " slots " + text(shape_.pixel_slots) + "+" + text(shape_.weight_slots) +
           slidings[strategy_.sliding] + weights[strategy_.weights] +
           (includes_shortcut() ? " with shortcut" : "");
  }

  void reserve_shared_memory(const cudaDeviceProp& device) const {
    allow_shared_memory(kernel(), device.sharedMemPerBlockOptin);
    check(cudaFuncSetAttribute(kernel(), cudaFuncAttributePreferredSharedMemoryCarveout, 100),
          "reserve shared memory");
  }

  bool includes_shortcut() const override { return strategy_.includes_shortcut; }

 private:
  void run(const Convolution& layer, Context& context) const override {
    Problem problem = shape_;
    problem.main = source_of(layer, context.memory, tile(), shape_);
    if (includes_shortcut()) {
      problem.shortcut = source_of(*layer.shortcut, context.memory, tile(), shape_);
    } else {
      problem.residual = context.memory.tensor<char>(layer.residual);
      // A small one is still in the cache. A large one would keep each tile waiting for memory.
      const Type type = layer.is_quantized() ? layer.requantization.residual_type : layer.type();
      const bool is_large = int64_t{layer.outputs()} * bytes_of(type) > context.device.l2CacheSize / 3;
      if (problem.residual && is_large && !strategy_.sliding && layer.residual_pitch() == layer.filters) {
        problem.residual_pixel_bytes = layer.filters * bytes_of(type);
      }
    }
    problem.output = context.memory.tensor<char>(layer.y);
    if (layer.is_quantized()) problem.gains = context.memory.weight<float>(layer.requantization.gains);
    problem.backwards = context.turn_around();
    const auto [first, end] = context.take_upcoming_weights();
    problem.upcoming_weights = context.memory.weights + first;
    problem.upcoming_bytes = static_cast<int>(std::min(end - first, kLargestPrefetch) / 16 * 16);
    problem.upcoming_share = divide_up(problem.upcoming_bytes, 128 * blocks()) * 128;
    problem.activation = layer.activation, problem.requantization = layer.requantization;
    launch(kernel(), {blocks(), tile().threads(), tile().splits << shape_.is_paired, size_t(shared_size())},
           context.stream(), &problem);
  }

  explicit HopperPlan(const Strategy& strategy) : strategy_(strategy) {}

  const Tile& tile() const { return strategy_.variant.tile; }
  const void* kernel() const { return reinterpret_cast<const void*>(strategy_.variant.kernel); }
  int blocks() const { return shape_.row_stride * shape_.column_tiles.value * tile().splits; }
  int shared_size() const {
    return shared_bytes(tile(), shape_.pixel_bytes, shape_.pixel_slots, shape_.weight_slots);
  }

  bool lay_tiles(const Convolution& layer) {
    if (!layer.has_whole_groups(tile().columns)) return false;
    if (includes_shortcut() && (strategy_.sliding || !layer.shortcut || !suits(*layer.shortcut) ||
                                layer.groups * layer.shortcut->groups > 1))
      return false;
    // Quantized sums change their scale between the two products, which one block must do alone.
    if (includes_shortcut() && tile().element_bytes == 1 && tile().splits > 1) return false;
    const Walk walk(layer, tile());
    // Short rows are for channels that would leave half of a long one empty.
    if (tile().row_bytes < 128 && walk.chunks % 2 == 0) return false;
    Problem& shape = shape_;
    shape.batch = layer.batch, shape.filters = layer.filters;
    shape.residual_pitch = layer.residual_pitch(), shape.output_pitch = layer.y_pitch();
    Pair grid = shape.output_size = layer.output;
    shape.main_steps = walk.steps();
    shape.steps = walk.steps() + (includes_shortcut() ? Walk(*layer.shortcut, tile()).steps() : 0);
    shape.slide = {1, 1};
    shape.pixel_bytes = tile().rows() * tile().row_bytes;
    if (strategy_.sliding && !slide(layer, walk, grid)) return false;
    const int positions = ((layer.batch - 1) * grid.h + layer.output.h - 1) * grid.w + layer.output.w;
    shape.row_tiles = divide_up(positions, tile().rows());
    shape.column_tiles = Divisor::of(divide_up(layer.filters, tile().columns));
    shape.lines = Divisor::of(grid.h), shape.line_length = Divisor::of(grid.w);
    return tile().columns < layer.filters + 64 && tile().rows() < positions + 64;
  }

  // `grid` grows by the padding along each axis that the kernel slides on.
  bool slide(const Convolution& layer, const Walk& walk, Pair& grid) {
    const bool down = strategy_.sliding == kSlidingBothWays;
    if (layer.stride.h * layer.stride.w > 1 || (down ? walk.kernel.h : walk.kernel.w) == 1) return false;
    const Pair taps = shape_.slide = {down ? walk.kernel.h : 1, walk.kernel.w};
    if (taps.h > 1) grid.h = walk.input.h + layer.padding.h;
    if (taps.w > 1) grid.w = walk.input.w + layer.padding.w;
    const int64_t line = taps.h > 1 ? int64_t{layer.dilation.h} * grid.w : 0;
    const int64_t rows = tile().rows() + (taps.h - 1) * line + (taps.w - 1) * layer.dilation.w;
    if (rows > kLongestLoad || layer.output.h > grid.h || layer.output.w > grid.w) return false;
    shape_.slide_bytes = {int(line) * tile().row_bytes, layer.dilation.w * tile().row_bytes};
    // The swizzle repeats within 1024 bytes.
    shape_.pixel_bytes = divide_up(int(rows) * tile().row_bytes, 1024) * 1024;
    return true;
  }

  bool deal_tiles(const cudaDeviceProp& device) {
    shape_.keeps_weights = strategy_.weights == kKept, shape_.is_paired = strategy_.weights == kPaired;
    if (shape_.is_paired && (!can_pair(tile()) || shape_.steps < 4 || shape_.row_tiles < 4)) return false;
    // The two blocks of a pair take as many tiles as each other. The last may be empty.
    const int together = 1 + shape_.is_paired, rows = divide_up(shape_.row_tiles, together);
    const int places = strategy_.resident * device.multiProcessorCount;
    shape_.row_tiles = rows * together;
    shape_.row_stride =
        together * std::clamp<int>(places / (shape_.column_tiles.value * tile().splits * together), 1, rows);
    const bool has_several = shape_.row_stride < shape_.row_tiles;
    if (tile().in_turns && !has_several) return false;
    if (tile().splits > 1 && (has_several || shape_.steps < tile().splits)) return false;
    return !shape_.keeps_weights || (has_several && shape_.steps <= kMostSlots);
  }

  // Grows the ring that holds fewer steps, until memory is full or the rings hold all that a block will load.
  bool size_rings(const cudaDeviceProp& device) {
    const int room = static_cast<int>(device.sharedMemPerMultiprocessor / strategy_.resident -
                                      device.reservedSharedMemPerBlock);
    const int served = shape_.slide.h * shape_.slide.w;
    int steps = 0, loads = 0;
    for (int rank = 0; rank < tile().splits; ++rank) {
      const int first = shape_.steps * rank / tile().splits, end = shape_.steps * (rank + 1) / tile().splits;
      steps = std::max(steps, end - first);
      loads = std::max(loads, (end - 1) / served + 1 - first / served);
    }
    const int turns = std::min(divide_up(shape_.row_tiles, shape_.row_stride), kDeepestRing);
    const int most_pixels = std::min(loads * turns, kDeepestRing);
    const int most_weights = shape_.keeps_weights ? steps : std::min(steps * turns, kDeepestRing);
    // A slot is handed back during the next step, so a tile of several needs two.
    int& pixels = shape_.pixel_slots;
    int& weights = shape_.weight_slots;
    pixels = std::min(loads, 2);
    weights = shape_.keeps_weights ? steps : std::min(steps, 2);
    if (shared_size() > room) return false;
    const auto grows = [&](int& slots, int most) {
      if (++slots <= most && shared_size() <= room) return true;
      --slots;
      return false;
    };
    for (bool grew = true; grew;) {
      const bool pixels_first = (pixels - 1) * served < weights;
      grew = (pixels_first && grows(pixels, most_pixels)) || grows(weights, most_weights) ||
             grows(pixels, most_pixels);
    }
    return true;
  }

  Strategy strategy_;
  Problem shape_{};  // All of the problem but its addresses.
};

std::vector<Strategy> strategies_of(const Variant& variant) {
  std::vector<Strategy> strategies;
  for (const bool includes_shortcut : {false, true}) {
    for (const Sliding sliding : {kGathering, kSlidingAcross, kSlidingBothWays}) {
      for (const WeightLoads weights : {kStreamed, kKept, kPaired}) {
        for (int resident = 1; resident <= variant.most_resident; ++resident) {
          strategies.push_back({variant, resident, includes_shortcut, sliding, weights});
        }
      }
    }
  }
  return strategies;
}

}  // namespace

std::vector<Candidate> candidates(const Operation& operation, Context& context, Type type,
                                  const std::vector<Variant>& variants) {
  std::vector<Candidate> found;
  const auto* layer = operation.as<Convolution>();
  if (!layer || layer->type() != type || !suits(*layer) || !has_hopper_kernels(context)) return found;
  std::set<std::string> names;
  for (const Variant& variant : variants) {
    for (const Strategy& strategy : strategies_of(variant)) {
      const std::optional<HopperPlan> fitted = HopperPlan::fit(strategy, *layer, context.device);
      if (!fitted || !names.insert(fitted->name()).second) continue;
      found.push_back({fitted->name(), [plan = std::make_shared<HopperPlan>(*fitted), &context] {
                         plan->reserve_shared_memory(context.device);
                         return plan;
                       }});
    }
  }
  return found;
}

}  // namespace wb::hopper
