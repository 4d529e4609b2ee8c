#include "core/sized_runs.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "tuning/candidates.h"
#include "tuning/validation.h"

namespace wb {
namespace {

constexpr size_t kMostRuns = 256;

// The numbers of the tuned sizes, from the nearest by ratio.
std::vector<int> by_distance(const List<Sizes>& tuned, const Sizes& sizes) {
  const auto distance = [&](int number) {
    double sum = 0;
    for (size_t i = 0; i < sizes.size(); ++i) {
      sum += std::abs(std::log((tuned.items[number][i] + 1.0) / (sizes[i] + 1.0)));
    }
    return sum;
  };
  std::vector<int> order(tuned.count);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return distance(a) < distance(b); });
  return order;
}

// Puts some spans of the arena back at the end of its scope.
class Backup {
 public:
  Backup(const List<Port>& spans, Context& context) : spans_(spans), context_(context) {
    size_t size = 0;
    for (const Port& span : spans) size += span.size;
    copy_ = allocate(size, "a copy of the inputs and the state");
    check(copy(true), "copy the inputs and the state");
  }
  // A failure here is one of the GPU, which every later call reports.
  ~Backup() { copy(false); }

 private:
  cudaError_t copy(bool saves) const {
    char* next = copy_.get();
    for (const Port& span : spans_) {
      char* own = context_.memory.arena + span.offset;
      const cudaError_t result = cudaMemcpyAsync(saves ? next : own, saves ? own : next, span.size,
                                                 cudaMemcpyDeviceToDevice, context_.stream());
      if (result != cudaSuccess) return result;
      next += span.size;
    }
    return cudaStreamSynchronize(context_.stream());
  }

  const List<Port> spans_;
  Context& context_;
  DeviceMemory copy_;
};

}  // namespace

SizedRuns::SizedRuns(const Network& network, const Choices& tuned, bool autotune, Context& context)
    : network_(network), tuned_(tuned), autotune_(autotune), context_(context) {
  select(network.ranges->tuned.items[0]);
}

void SizedRuns::select(const std::int64_t* const* input_shapes) {
  is_selected_ = false;
  Sizes sizes = network_.ranges->tuned.items[0];
  if (!input_shapes || !network_.ranges->read_sizes(input_shapes, sizes.data())) {
    throw Error(kBadSize, network_.ranges->rule);
  }
  if (const Cache* cache = network_.ranges->cache) {
    // Where the step cannot follow the cache as it is, its run says so. A reset may come first.
    const int usual = std::exchange(sizes[cache->size], length_);
    const bool follows = length_ + cache->added(sizes.data()) <= cache->limit && cache->fits(sizes.data());
    if (!follows) sizes[cache->size] = usual;
    if (!cache->fits(sizes.data())) throw Error(kBadSize, network_.ranges->rule);
  }
  select(sizes);
}

void SizedRuns::begin_step() {
  const Cache& cache = *network_.ranges->cache;
  Sizes sizes = selected().sizes;
  sizes[cache.size] = length_before_ = length_;
  const int added = cache.added(sizes.data());
  if (length_ + added > cache.limit) {
    throw Error(kCacheFull, "The cache holds " + std::to_string(length_) + " of at most " +
                                std::to_string(cache.limit) + " positions, so it has no room for " +
                                std::to_string(added) + " more.");
  }
  if (!cache.fits(sizes.data())) throw Error(kBadSize, network_.ranges->rule);
  select(sizes);
}

void SizedRuns::count_step() { length_ += network_.ranges->cache->added(selected().sizes.data()); }

void SizedRuns::select(const Sizes& sizes) {
  is_selected_ = false;
  const auto known =
      std::find_if(runs_.begin(), runs_.end(), [&](const SizedRun& run) { return run.sizes == sizes; });
  if (known != runs_.end()) {
    runs_.splice(runs_.begin(), runs_, known);
  } else {
    if (runs_.size() == kMostRuns) runs_.pop_back();
    runs_.push_front({sizes, network_.ranges->describe(sizes), {}, {}});
  }
  SizedRun& run = runs_.front();
  if (!run.graph || run.workspace_size != context_.workspace_size()) prepare(run);
  is_selected_ = true;
}

const SizedRun& SizedRuns::selected() const {
  if (!is_selected_) throw Error(kBadSize, network_.ranges->rule);
  return runs_.front();
}

// Whether other runs have a plan for each of its operations, as they do when only a cache's length is new.
bool SizedRuns::reuses_plans(SizedRun& run) const {
  const auto has_run = [&](const SizedRun& other) {
    return other.graph && other.workspace_size == context_.workspace_size();
  };
  for (const Step& step : run.batch->steps) {
    if (!step.operation) continue;
    const std::string shape = shape_of(*step.operation);
    const auto found = std::find_if(runs_.begin(), runs_.end(), [&](const SizedRun& other) {
      return has_run(other) && other.choices.count(shape);
    });
    if (found == runs_.end()) return false;
    run.choices.emplace(shape, found->choices.at(shape));
  }
  return std::any_of(runs_.begin(), runs_.end(), has_run);
}

// Validating and recording both run kernels, on whatever the arena holds.
void SizedRuns::prepare(SizedRun& run) {
  if (network_.ranges->cache && reuses_plans(run)) {
    run.graph = record_again(*run.batch, run.choices, context_);
    run.workspace_size = context_.workspace_size();
    return;
  }
  const Backup backup(network_.ranges->kept, context_);
  for (int step = 0; step < run.batch->steps.count; ++step) {
    const Step& own = run.batch->steps.items[step];
    if (!own.operation || run.choices.count(shape_of(*own.operation))) continue;
    try {
      Choice choice = choose(run.sizes, step, *own.operation);
      run.choices.emplace(shape_of(*own.operation), std::move(choice));
    } catch (const Error& error) {
      throw Error(error.status, std::string(own.layers) + ": " + error.what());
    }
  }
  run.graph = record(*run.batch, run.choices, context_);
  run.workspace_size = context_.workspace_size();
}

Choice SizedRuns::choose(const Sizes& sizes, int step, const Operation& operation) {
  const std::string shape = shape_of(operation);
  if (tuned_.count(shape)) return tuned_.at(shape);
  for (const SizedRun& other : runs_) {
    if (other.choices.count(shape)) return other.choices.at(shape);
  }
  std::set<std::string> tried{kDirect.name};
  for (const int number : by_distance(network_.ranges->tuned, sizes)) {
    const Operation& same_layer = *network_.batches.items[number].steps.items[step].operation;
    const std::string& name = tuned_.at(shape_of(same_layer)).name;
    if (!tried.insert(name).second) continue;
    if (std::shared_ptr<Plan> plan = validated_plan(name, operation, context_)) return {name, plan, {}};
  }
  Ranking ranking = rank_candidates(operation, false, 0, context_);
  // The families that need timing may be all that stands between this shape and the slowest kernel.
  if (autotune_ && (ranking.accepted.empty() || ranking.accepted.front().choice.name == kDirect.name)) {
    ranking = rank_candidates(operation, true, 0, context_);
  }
  if (ranking.accepted.empty()) throw Error(kFailed, "no kernel can run this layer.");
  return ranking.accepted.front().choice;
}

}  // namespace wb
