#include "core/branches.h"

#include <algorithm>
#include <set>

#if CUDART_VERSION < 13000
#define cudaStreamGetCaptureInfo cudaStreamGetCaptureInfo_v3
#define cudaStreamUpdateCaptureDependencies cudaStreamUpdateCaptureDependencies_v2
#endif

namespace wb {

void Branches::depend_on(const std::vector<int>& steps) {
  std::set<cudaGraphNode_t> needed;
  for (const int step : steps) needed.insert(ends_[step].begin(), ends_[step].end());
  Nodes nodes(needed.begin(), needed.end());
  check(cudaStreamUpdateCaptureDependencies(stream_, nodes.data(), nullptr, nodes.size(),
                                            cudaStreamSetCaptureDependencies),
        "start a branch of the graph");
}

void Branches::begin_step(bool has_scratch) {
  const int step = static_cast<int>(ends_.size());
  std::vector<int> needed;
  for (const Edge& edge : edges_) {
    if (edge.to == step) needed.push_back(edge.from);
  }
  if (has_scratch && last_with_scratch_ >= 0) needed.push_back(last_with_scratch_);
  if (has_scratch) last_with_scratch_ = step;
  depend_on(needed);
  for (const int other : needed) {
    unfollowed_.erase(std::remove(unfollowed_.begin(), unfollowed_.end(), other), unfollowed_.end());
  }
  unfollowed_.push_back(step);
}

void Branches::join() { depend_on(unfollowed_); }

void Branches::end_step() {
  cudaStreamCaptureStatus status{};
  const cudaGraphNode_t* nodes = nullptr;
  const cudaGraphEdgeData* details = nullptr;
  size_t count = 0;
  check(cudaStreamGetCaptureInfo(stream_, &status, nullptr, nullptr, &nodes, &details, &count),
        "end a branch of the graph");
  ends_.emplace_back(nodes, nodes + count);
}

}  // namespace wb
