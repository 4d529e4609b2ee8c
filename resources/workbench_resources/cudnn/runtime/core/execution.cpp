#include "core/execution.h"

#include <algorithm>
#include <cstring>

#include "core/branches.h"
#include "core/shapes.h"
#include "tuning/validation.h"

namespace wb {
namespace {

const Convolution* convolution_of(const Step& step) {
  return step.operation ? step.operation->as<Convolution>() : nullptr;
}

void enqueue_step(const Step& step, const Choices& choices, Context& context) {
  if (step.operation) return choices.at(shape_of(*step.operation)).plan->enqueue(*step.operation, context);
  const void* function = step.kernel.function;
  static_assert(sizeof(Memory) == 2 * sizeof(size_t));
  std::vector<size_t> argument(2);
  std::memcpy(argument.data(), &context.memory, sizeof(Memory));
  argument.insert(argument.end(), step.kernel.places.begin(), step.kernel.places.end());
  Launch shape{step.kernel.blocks, step.kernel.threads};
  if (step.kernel.is_cluster) {
    // These are the sizes that a chain is compiled for.
    const int most = largest_cluster(function, shape);
    shape.blocks = shape.cluster = most == shape.blocks       ? most
                                   : most >= kPortableCluster ? kPortableCluster
                                                              : 1;
  }
  launch(function, shape, context.stream(), argument.data());
  context.wrote_backwards = false;
}

bool is_done_by_next(const Step* step, const Step* end, const Choices& choices) {
  if (!step->operation || step + 1 == end || shortcut_of(step[1].operation) != step->operation) return false;
  return choices.at(shape_of(*step[1].operation)).plan->includes_shortcut();
}

// Weights mostly lie in the order of their use, and a convolution's bias follows them.
void look_ahead(const Step* step, const Step* end, Context& context) {
  constexpr int kStepsAhead = 2;
  auto& [first, last] = context.upcoming_weights;
  first = std::max(first, convolution_of(*step)->bias);
  last = std::max(first, last);
  for (const Step* next = step; next != end && next - step <= kStepsAhead; ++next) {
    if (convolution_of(*next)) last = std::max(last, convolution_of(*next)->bias);
  }
}

bool has_scratch(const Step& step, const Choices& choices) {
  const Plan* plan = step.operation ? choices.at(shape_of(*step.operation)).plan.get() : nullptr;
  return plan && (plan->workspace_size() || plan->own_size());
}

void enqueue(const List<Step>& steps, const Choices& choices, Context& context, Branches* branches = nullptr) {
  context.wrote_backwards = false;
  context.upcoming_weights = {};
  for (const Step& step : steps) {
    if (branches) branches->begin_step(has_scratch(step, choices));
    if (!is_done_by_next(&step, steps.end(), choices)) {
      if (convolution_of(step)) look_ahead(&step, steps.end(), context);
      try {
        enqueue_step(step, choices, context);
      } catch (const Error& error) {
        throw Error(error.status, std::string(step.layers) + ": " + error.what());
      }
    }
    if (branches) branches->end_step();
  }
  if (branches) branches->join();
  context.upcoming_weights = {};
}

}  // namespace

Graph record(const Batch& batch, const Choices& choices, Context& context) {
  enqueue(batch.steps, choices, context);
  return record_again(batch, choices, context);
}

Graph record_again(const Batch& batch, const Choices& choices, Context& context) {
  Branches branches(batch.edges, context.stream());
  return capture(context.stream(),
                 [&] { enqueue(batch.steps, choices, context, batch.edges.count ? &branches : nullptr); });
}

std::string profile_text(const List<Step>& steps, const Choices& choices, Context& context) {
  std::string text;
  for (const Step& step : steps) {
    const Choice choice =
        step.operation ? choices.at(shape_of(*step.operation)) : Choice{"generated", {}, {}};
    if (is_done_by_next(&step, steps.end(), choices)) {
      text += "0.0\t-\tthe next step's\t";
    } else {
      const float time = time_alone([&] { enqueue_step(step, choices, context); }, context);
      const bool on_tensor_cores = choice.plan && choice.plan->uses_tensor_cores();
      text += one_decimal(time) + (on_tensor_cores ? "\t1\t" : "\t0\t") + choice.name + "\t" + choice.remark;
    }
    std::string layers = step.layers;
    std::replace(layers.begin(), layers.end(), '\n', ' ');
    text += "\t" + layers + "\n";
  }
  return text;
}

}  // namespace wb
