#include "core/overlap.h"

namespace wb {
namespace {

void copy(void* to, const void* from, size_t size, cudaStream_t stream) {
  if (size) check(cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, stream), "copy a batch");
}

cudaEvent_t new_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
  return event;
}

}  // namespace

Overlap::Overlap(const Batch& batch, const Graph& graph, char* arena, cudaStream_t stream)
    : batch_(batch), graph_(graph), arena_(arena), computing_(stream), copying_(make_stream()) {
  for (Slot& slot : slots_) {
    for (const Port& port : batch.inputs) slot.inputs.push_back(allocate(port.size, "a second batch"));
    for (const Port& port : batch.outputs) slot.outputs.push_back(allocate(port.size, "a second batch"));
    if (batch.status != kNone) slot.status = allocate(sizeof(std::int64_t), "a second batch");
    slot.uploaded.reset(new_event());
    slot.computed.reset(new_event());
  }
}

void Overlap::start(size_t number, const void* const* inputs) {
  const Slot& slot = slots_[number % 2];
  for (int i = 0; i < batch_.inputs.count; ++i) {
    const size_t size = batch_.inputs.items[i].size;
    copy(slot.inputs[i].get(), static_cast<const char*>(inputs[i]) + number * size, size, copying_.get());
  }
  check(cudaEventRecord(slot.uploaded.get(), copying_.get()), "copy a batch");
  check(cudaStreamWaitEvent(computing_, slot.uploaded.get(), 0), "copy a batch");
  for (int i = 0; i < batch_.inputs.count; ++i) {
    copy(arena_ + batch_.inputs.items[i].offset, slot.inputs[i].get(), batch_.inputs.items[i].size, computing_);
  }
  check(cudaGraphLaunch(graph_.get(), computing_), "launch the network");
  for (int i = 0; i < batch_.outputs.count; ++i) {
    copy(slot.outputs[i].get(), arena_ + batch_.outputs.items[i].offset, batch_.outputs.items[i].size, computing_);
  }
  if (slot.status) copy(slot.status.get(), arena_ + batch_.status, sizeof(std::int64_t), computing_);
  check(cudaEventRecord(slot.computed.get(), computing_), "run the network");
}

std::int64_t Overlap::finish(size_t number, void* const* outputs) {
  const Slot& slot = slots_[number % 2];
  std::int64_t status = 0;
  check(cudaStreamWaitEvent(copying_.get(), slot.computed.get(), 0), "run the network");
  for (int i = 0; i < batch_.outputs.count; ++i) {
    const size_t size = batch_.outputs.items[i].size;
    copy(static_cast<char*>(outputs[i]) + number * size, slot.outputs[i].get(), size, copying_.get());
  }
  if (slot.status) copy(&status, slot.status.get(), sizeof status, copying_.get());
  check(cudaStreamSynchronize(copying_.get()), "run the network");
  return status;
}

std::int64_t Overlap::run(size_t count, const void* const* inputs, void* const* outputs) {
  std::int64_t status = 0;
  for (size_t next = 0; next <= count && !status; ++next) {
    if (next < count) start(next, inputs);
    if (next > 0) status = finish(next - 1, outputs);
  }
  check(cudaStreamSynchronize(computing_), "run the network");
  return status;
}

}  // namespace wb
