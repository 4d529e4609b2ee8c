// The competition between the kernels for one operation.
#pragma once

#include "schedule.h"

namespace wb {

struct Entrant {
  Choice choice;
  float microseconds;
};

struct Contest {
  // The candidates that give the right result, the fastest first. With no timing, only the first found.
  std::vector<Entrant> entrants;
  // The names of those that do not.
  std::vector<std::string> inaccurate;
};

// `shortcut` is what a plan that leaves the operation's shortcut to its own step costs on top.
Contest hold_contest(const Operation& operation, bool timed, float shortcut, Context& context);

// The plan of that name. Null if it cannot be made, as when the tuning file is damaged.
std::shared_ptr<Plan> restore_plan(const std::string& name, const Operation& operation, Context& context);

}  // namespace wb
