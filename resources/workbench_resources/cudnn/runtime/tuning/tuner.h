// Autotuning: choosing a plan for each distinct shape of operation in a network.
//
// The candidates of a shape are first timed alone. That is quick but flatters them, since their data is
// already in the cache. So the fastest few are timed again inside the whole network. The choices are kept as
// text, so that the next start skips all this. A line of tuning text is "MACHINE <tab> SHAPE <tab> PLAN <tab>
// REMARK".
#pragma once

#include "core/execution.h"

namespace wb {

// Takes each plan from the tuning file if that has one for this machine, and finds the others.
Choices choose_plans(const Network& network, const Options& options, Context& context);

std::string tuning_text(const Choices& choices, const Context& context);

}  // namespace wb
