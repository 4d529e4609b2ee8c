// Running a network's steps with a plan for each operation, and recording them as one CUDA graph.
//
// Between steps the context carries two hints for the L2 cache: which end of its output the last kernel wrote
// last, and which weights the next ones need.
#pragma once

#include <map>

#include "core/plan.h"

namespace wb {

struct Choice {
  std::string name;
  std::shared_ptr<Plan> plan;
  // What timing found that is worth keeping beside the name.
  std::string remark;
};

using Choices = std::map<std::string, Choice>;  // By `shape_of`.

// Runs the steps once, and gives them as a graph.
Graph record(const Batch& batch, const Choices& choices, Context& context);
// The same with no run, for steps whose plans have all run before.
Graph record_again(const Batch& batch, const Choices& choices, Context& context);

// A line for each step: "MICROSECONDS <tab> TENSOR CORES <tab> KERNEL <tab> REMARK <tab> LAYERS".
// Each is timed alone.
std::string profile_text(const List<Step>& steps, const Choices& choices, Context& context);

}  // namespace wb
