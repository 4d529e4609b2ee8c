// Choosing the plans. A line of tuning text is "MACHINE <tab> SHAPE <tab> PLAN <tab> REMARK".
#pragma once

#include "schedule.h"

namespace wb {

// Takes each plan from the tuning file if that has one for this machine, and finds the others.
Choices choose_plans(const Network& network, const Options& options, Context& context);

std::string tuning_text(const Choices& choices, const Context& context);

}  // namespace wb
