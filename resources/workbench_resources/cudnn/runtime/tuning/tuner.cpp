#include "tuning/tuner.h"

#include <algorithm>
#include <fstream>
#include <sstream>

#include "tuning/candidates.h"
#include "tuning/validation.h"

namespace wb {
namespace {

// Raise this when the candidates change, so that results from before are not used.
constexpr int kRevision = 7;
constexpr size_t kShortlisted = 8;
// In a network that takes longer than this, what neighbouring layers do to each other no longer counts.
constexpr float kLongestRefinedMilliseconds = 5;

std::string machine_of(const Context& context) {
  return std::string(context.device.name) + ", " + std::to_string(context.device.multiProcessorCount) +
         " SMs, " + Context::libraries() + ", revision " + std::to_string(kRevision) + ", sm_" +
         std::to_string(compiled_capability()) + (has_hopper_kernels(context) ? "a" : "");
}

// The choices for this machine, as yet without their plans.
Choices read_tuning(const char* path, const Context& context) {
  Choices stored;
  std::ifstream file(path ? path : "");
  const std::string machine = machine_of(context);
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    std::string found[4];
    for (std::string& field : found) std::getline(fields, field, '\t');
    if (found[0] == machine) stored[found[1]] = {found[2], nullptr, found[3]};
  }
  return stored;
}

// The fastest of each family.
std::string summary(const std::vector<TimedChoice>& accepted) {
  std::string line = std::to_string(accepted.size()) + " candidates", families;
  for (const TimedChoice& timed : accepted) {
    const std::string family = timed.choice.name.substr(0, timed.choice.name.find(' '));
    if (families.find(family) != std::string::npos) continue;
    families += family;
    line += "; " + one_decimal(timed.microseconds) + " us by " + timed.choice.name;
  }
  return line;
}

class Tuner {
 public:
  Tuner(const Network& network, const Options& options, Context& context)
      : network_(network), options_(options), context_(context) {}

  Choices run() {
    const Choices stored = read_tuning(options_.tuning_path, context_);
    std::vector<std::vector<const Step*>> open;
    for (const Batch& batch : network_.batches) {
      open.push_back(restore(batch, stored));
      total_ += static_cast<int>(open.back().size()) * (options_.autotune ? 2 : 1);
    }
    for (int i = 0; i < network_.batches.count; ++i) {
      for (const Step* step : open[i]) choose(*step);
      if (options_.autotune && !open[i].empty()) refine(network_.batches.items[i], open[i]);
    }
    size_t workspace = 0;
    for (const auto& [shape, choice] : choices_)
      workspace = std::max(workspace, choice.plan->workspace_size());
    context_.resize_workspace(workspace);
    return choices_;
  }

 private:
  void report(const std::string& message, int done, int total) const {
    if (options_.report) options_.report(options_.report_context, message.c_str(), done, total);
  }

  // Gives the first step of each shape that is left to tune.
  std::vector<const Step*> restore(const Batch& batch, const Choices& stored) {
    std::vector<const Step*> open;
    for (const Step& step : batch.steps) {
      if (!step.operation) continue;
      const auto [choice, is_new] = choices_.try_emplace(shape_of(*step.operation));
      const auto found = stored.find(choice->first);
      if (is_new && found != stored.end()) {
        choice->second = found->second;
        choice->second.plan = restore_plan(found->second.name, *step.operation, context_);
      }
      if (is_new && !choice->second.plan) open.push_back(&step);
    }
    return open;
  }

  float time_shortcut(const Operation& operation) {
    const Convolution* shortcut = shortcut_of(&operation);
    if (!options_.autotune || !shortcut) return 0;
    const auto enqueue = [&] { choices_.at(shape_of(*shortcut)).plan->enqueue(*shortcut, context_); };
    enqueue();
    return time_alone(enqueue, context_);
  }

  // Times the candidates of one shape alone, and keeps the fastest few.
  void choose(const Step& step) {
    report(std::string("Choosing a kernel for ") + step.layers, done_++, total_);
    const Operation& operation = *step.operation;
    const std::string about = std::string(step.layers) + ": ";
    Ranking ranking;
    try {
      ranking = rank_candidates(operation, options_.autotune, time_shortcut(operation), context_);
    } catch (const Error& error) {
      throw Error(error.status, about + error.what());
    }
    for (const std::string& name : ranking.inaccurate) report(about + name + " is not accurate enough", 0, 0);
    std::vector<TimedChoice>& accepted = ranking.accepted;
    if (accepted.empty()) throw Error(kFailed, about + "no kernel can run this layer.");
    if (options_.autotune) report(about + summary(accepted), 0, 0);
    accepted.resize(std::min(accepted.size(), kShortlisted));
    choices_[shape_of(operation)] = accepted.front().choice;
    shortlists_[shape_of(operation)] = accepted;
  }

  // The graphs take turns, so that a drift of the GPU's clocks hits all alike.
  size_t fastest(const std::vector<Graph>& graphs, int runs) const {
    constexpr int kRounds = 5;
    std::vector<std::vector<float>> times(graphs.size());
    for (int round = 0; round < kRounds && graphs.size() > 1; ++round) {
      for (size_t i = 0; i < graphs.size(); ++i) {
        for (const float time : time_graph(graphs[i], context_.stream(), runs)) times[i].push_back(time);
      }
    }
    std::vector<float> medians;
    for (std::vector<float>& found : times) {
      std::sort(found.begin(), found.end());
      medians.push_back(found.empty() ? 0 : found[found.size() / 2]);
    }
    return std::min_element(medians.begin(), medians.end()) - medians.begin();
  }

  // Alone, a layer finds its data in the cache and overlaps only with itself. So the shortlists are timed
  // again inside the whole network, one shape at a time.
  void refine(const Batch& batch, const std::vector<const Step*>& steps) {
    // Pairs of these are moderate numbers in fp32 too.
    fill_randomly(context_.memory.arena, network_.arena_size / 2, Type::bf16, context_.stream());
    const float whole = time_graph(record(batch, choices_, context_), context_.stream(), 1).front();
    if (whole > kLongestRefinedMilliseconds) return;
    const int runs = std::clamp(static_cast<int>(3 / whole), 2, 8);
    for (const Step* step : steps) {
      report(std::string("Timing the best kernels for ") + step->layers, done_++, total_);
      const std::vector<TimedChoice>& accepted = shortlists_.at(shape_of(*step->operation));
      Choice& choice = choices_.at(shape_of(*step->operation));
      std::vector<Graph> graphs;
      for (const TimedChoice& timed : accepted) {
        if (timed.microseconds > 1.5f * accepted.front().microseconds + 2) break;
        choice = timed.choice;
        graphs.push_back(record(batch, choices_, context_));
      }
      choice = accepted[fastest(graphs, runs)].choice;
    }
  }

  const Network& network_;
  const Options& options_;
  Context& context_;
  Choices choices_;
  std::map<std::string, std::vector<TimedChoice>> shortlists_;
  int done_ = 0, total_ = 0;
};

}  // namespace

Choices choose_plans(const Network& network, const Options& options, Context& context) {
  return Tuner(network, options, context).run();
}

std::string tuning_text(const Choices& choices, const Context& context) {
  const std::string machine = machine_of(context);
  std::string text;
  for (const auto& [shape, choice] : choices) {
    text += machine + "\t" + shape + "\t" + choice.name + "\t" + choice.remark + "\n";
  }
  return text;
}

}  // namespace wb
