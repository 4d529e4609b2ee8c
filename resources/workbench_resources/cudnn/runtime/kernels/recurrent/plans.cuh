// The ways to spread a recurrent layer over the GPU with the persistent kernel.
#pragma once

#include <algorithm>

#include "core/plan.h"
#include "kernels/recurrent/persistent.cuh"

namespace wb::recurrent {

struct Variant {
  void (*kernel)(Arguments);
  int depth, warp_units, most_threads;
  bool uses_tensor_cores;
};

template <class Product>
Variant variant() {
  return {recur<Product>, Product::kDepth, Product::kUnits, Product::kMostThreads, Product::kIsTensor};
}

class PersistentPlan : public PlanFor<Recurrence> {
 public:
  PersistentPlan(const Variant& variant, const Recurrence& layer, int warps, int samples, bool is_cluster)
      : variant_(variant),
        samples_(samples),
        groups_(layer.directions * divide_up(layer.batch, samples)),
        element_bytes_(bytes_of(layer.type())),
        slice_bytes_(warps * variant.warp_units * element_bytes_),
        shape_{divide_up(layer.size, warps * variant.warp_units), 32 * warps, 1,
               size_t(2 * samples * row_bytes(variant.depth, element_bytes_))} {
    shape_.cluster = is_cluster ? shape_.blocks : 1;
    shape_.is_cooperative = shape_.cluster < shape_.blocks;
  }

  // Whether the GPU can run it. Blocks that wait for each other must all be running.
  bool fit(const cudaDeviceProp& device) {
    constexpr size_t kMostSharedBytes = 47 << 10;
    constexpr int kLargestCluster = 16;
    if (slice_bytes_ % 16 != 0 || shape_.shared_size > kMostSharedBytes) return false;
    if (!shape_.is_cooperative) {
      groups_at_once_ = groups_;
      return shape_.cluster <= kLargestCluster && largest_cluster(kernel(), shape_) == shape_.cluster;
    }
    int resident = 0;
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel(), shape_.threads,
                                                        shape_.shared_size),
          "count the blocks that fit");
    groups_at_once_ = resident * device.multiProcessorCount / shape_.blocks;
    return device.cooperativeLaunch && groups_at_once_ > 0;
  }

  int blocks() const { return groups_ * shape_.blocks; }

  std::string name() const {
    return "persistent blocks " + std::to_string(shape_.blocks) +
           (shape_.cluster > 1 ? " in a cluster" : "") + " warps " + std::to_string(shape_.threads / 32) +
           " samples " + std::to_string(samples_);
  }

  bool uses_tensor_cores() const override { return variant_.uses_tensor_cores; }
  size_t workspace_size() const override {
    return shape_.is_cooperative ? size_t(2 * groups_) * mailbox_size() * sizeof(ulonglong2) : 0;
  }

 private:
  const void* kernel() const { return reinterpret_cast<const void*>(variant_.kernel); }
  // A message holds 8 bytes of a state.
  int mailbox_size() const { return samples_ * variant_.depth * element_bytes_ / 8; }

  static int bits_for(int number) {
    int bits = 0;
    while (1 << bits < number) ++bits;
    return bits;
  }

  void run(const Recurrence& layer, Context& context) const override {
    Group group{shape_.blocks, bits_for(slice_bytes_), bits_for(shape_.blocks), nullptr, mailbox_size()};
    if (shape_.is_cooperative) {
      group.mailboxes = reinterpret_cast<ulonglong2*>(context.workspace());
      check(cudaMemsetAsync(group.mailboxes, 0, workspace_size(), context.stream()), "clear the mailboxes");
    }
    for (int first = 0; first < groups_; first += groups_at_once_) {
      const Arguments arguments{layer, context.memory, group, first, samples_};
      Launch shape = shape_;
      shape.blocks *= std::min(groups_at_once_, groups_ - first);
      launch(kernel(), shape, context.stream(), &arguments);
    }
    context.wrote_backwards = false;
  }

  const Variant variant_;
  const int samples_, groups_, element_bytes_, slice_bytes_;
  Launch shape_;  // Of one group.
  int groups_at_once_ = 0;
};

// `variants` are in the order of their depth. Those of the least that holds the state are used.
inline std::vector<Candidate> candidates(const Operation& operation, Context& context, Type type,
                                         const std::vector<Variant>& variants) {
  std::vector<Candidate> found;
  const auto* layer = operation.as<Recurrence>();
  if (!layer || layer->type() != type) return found;
  const auto least = std::find_if(variants.begin(), variants.end(),
                                  [&](const Variant& each) { return each.depth >= layer->size; });
  for (auto each = least; each != variants.end() && each->depth == least->depth; ++each) {
    for (int warps = each->most_threads / 32; warps >= 2; warps /= 2) {
      if (warps > 2 && warps / 2 * each->warp_units >= layer->size) continue;
      for (const bool is_cluster : {true, false}) {
        if (!is_cluster && warps * each->warp_units >= layer->size) continue;
        // Fewer samples in a group shorten its steps, for as long as there are multiprocessors to spare.
        bool has_one = false;
        for (int samples = kMostSamples; samples >= 1; samples /= 2) {
          const auto plan = std::make_shared<PersistentPlan>(*each, *layer, warps, samples, is_cluster);
          if (samples / 2 >= layer->batch || !plan->fit(context.device)) continue;
          if (has_one && plan->blocks() > 2 * context.device.multiProcessorCount) break;
          found.push_back({plan->name(), [plan] { return plan; }});
          has_one = true;
        }
      }
    }
  }
  return found;
}

// The largest state would not fit the registers of the lanes that tensor cores give a unit.
template <class T>
std::vector<Candidate> tensor_candidates(const Operation& operation, Context& context) {
  return candidates(
      operation, context, kTypeOf<T>,
      {variant<TensorProduct<T, 64>>(), variant<TensorProduct<T, 128>>(), variant<TensorProduct<T, 256>>(),
       variant<TensorProduct<T, 512>>(), variant<ScalarProduct<T, 1024, 32>>()});
}

}  // namespace wb::recurrent
