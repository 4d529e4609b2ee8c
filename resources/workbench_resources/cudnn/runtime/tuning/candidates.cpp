#include "tuning/candidates.h"

#include <algorithm>

#include "tuning/validation.h"

namespace wb {
namespace {

void make_room(const Plan& plan, Context& context) {
  context.resize_workspace(std::max(context.workspace_size(), plan.workspace_size()));
}

std::shared_ptr<Plan> restore_from(const Family& family, const std::string& name, const Operation& operation,
                                   Context& context) {
  if (family.restore) return family.restore(name, operation, context);
  for (const Candidate& candidate : family.candidates(operation, context)) {
    if (candidate.name == name) return candidate.make();
  }
  return nullptr;
}

// Rounding errors can grow with each time step, so a recurrent layer is checked on its first few.
const Operation& checked_part(const Operation& operation, Recurrence& start) {
  constexpr int kCheckedSteps = 8;
  if (!operation.as<Recurrence>()) return operation;
  start = *operation.as<Recurrence>();
  start.steps = std::min(start.steps, kCheckedSteps);
  return start;
}

}  // namespace

Ranking rank_candidates(const Operation& operation, bool timed, float shortcut, Context& context) {
  Ranking ranking;
  std::vector<TimedChoice>& accepted = ranking.accepted;
  Recurrence start;
  Validator validator(checked_part(operation, start), context);
  float fp16_microseconds = 0;
  for (const Family* family : context.families) {
    const bool is_hopeless = family == &kDirect && validator.is_sampled();
    if (timed ? is_hopeless && !accepted.empty() : family->needs_timing) continue;
    for (const Candidate& candidate : family->candidates(operation, context)) {
      fp16_microseconds = std::max(fp16_microseconds, candidate.fp16_microseconds);
      try {
        const std::shared_ptr<Plan> plan = candidate.make();
        if (!plan) continue;
        make_room(*plan, context);
        if (!validator.accepts(*plan)) {
          ranking.inaccurate.push_back(candidate.name);
          continue;
        }
        const float time = timed ? time_alone([&] { plan->enqueue(operation, context); }, context) : 0;
        accepted.push_back({{candidate.name, plan, {}}, time + (plan->includes_shortcut() ? 0 : shortcut)});
        if (!timed) return ranking;
      } catch (const Error&) {
        // Refusing a layer only takes a candidate out. A fault on the GPU ends all work on it.
        check(cudaStreamSynchronize(context.stream()), "run " + candidate.name);
      }
    }
  }
  std::stable_sort(accepted.begin(), accepted.end(), [](const TimedChoice& a, const TimedChoice& b) {
    return a.microseconds < b.microseconds;
  });
  if (fp16_microseconds > 0 && !accepted.empty()) {
    const std::string remark = one_decimal(accepted.front().microseconds) + " us; " +
                               one_decimal(fp16_microseconds) + " us between fp16 tensors";
    for (TimedChoice& timed : accepted) timed.choice.remark = remark;
  }
  return ranking;
}

std::shared_ptr<Plan> restore_plan(const std::string& name, const Operation& operation, Context& context) {
  for (const Family* family : context.families) {
    if (name.substr(0, name.find(' ')) != family->name) continue;
    try {
      if (const std::shared_ptr<Plan> plan = restore_from(*family, name, operation, context)) {
        make_room(*plan, context);
        return plan;
      }
    } catch (const Error&) {
      continue;
    }
  }
  return nullptr;
}

std::shared_ptr<Plan> validated_plan(const std::string& name, const Operation& operation, Context& context) {
  const std::shared_ptr<Plan> plan = restore_plan(name, operation, context);
  try {
    Recurrence start;
    return plan && Validator(checked_part(operation, start), context).accepts(*plan) ? plan : nullptr;
  } catch (const Error&) {
    check(cudaStreamSynchronize(context.stream()), "run " + name);
    return nullptr;
  }
}

}  // namespace wb
