// Ranking the candidate kernels for one operation: each is validated, and then timed alone.
#pragma once

#include "core/execution.h"

namespace wb {

struct TimedChoice {
  Choice choice;
  float microseconds;
};

struct Ranking {
  // The candidates that give the right result, the fastest first. With no timing, only the first found.
  std::vector<TimedChoice> accepted;
  // The names of those that do not.
  std::vector<std::string> inaccurate;
};

// `shortcut` is what a plan that leaves the operation's shortcut to its own step costs on top.
Ranking rank_candidates(const Operation& operation, bool timed, float shortcut, Context& context);

// The plan of that name. Null if it cannot be made, as when the tuning file is damaged.
std::shared_ptr<Plan> restore_plan(const std::string& name, const Operation& operation, Context& context);

// The same for a name that was chosen at another shape. Null too if it is not accurate at this one.
std::shared_ptr<Plan> validated_plan(const std::string& name, const Operation& operation, Context& context);

}  // namespace wb
