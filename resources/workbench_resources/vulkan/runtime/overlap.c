/* Running many batches, so that the copies of one overlap the computing of another.

   Batches take turns with two slots. While the device computes batch n in one, the host takes the outputs of n - 1 out
   of the other, and puts the inputs of n + 1 there:

     host     in 0 | in 1 | out 0, in 2 | out 1, in 3 | ...
     device        | compute 0 | compute 1   | compute 2   | ...

   A slot is a mapped buffer. On a GPU that has a queue for copies alone, a large slot also has a twin on the device,
   and that queue moves it across the bus while the other one computes. The host orders the two queues by their fences. */
#include <string.h>

#include "engine.h"

/* Below this, crossing the bus takes less time than a submission of its own. */
enum { LEAST_TWIN_BYTES = 1 << 19 };

static wbvk_status begin_new(wbvk_engine *engine, VkCommandPool pool, VkCommandBuffer *commands) {
  const VkCommandBufferAllocateInfo one = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL, pool, 0, 1};
  WBVK_CALL(AllocateCommandBuffers, engine->device, &one, commands);
  return wbvk_begin(engine, *commands);
}

static wbvk_status record_crossing(wbvk_engine *engine, VkCommandBuffer *commands, const wbvk_buffer *from,
                                   const wbvk_buffer *to, uint64_t start, uint64_t end) {
  const VkBufferCopy region = {start, start, end - start};
  WBVK_TRY(begin_new(engine, engine->copying_commands, commands));
  if (region.size) engine->vk.CmdCopyBuffer(*commands, from->buffer, to->buffer, 1, &region);
  wbvk_barrier(engine, *commands, WBVK_COPIES, WBVK_COPIES | WBVK_HOST);
  WBVK_CALL(EndCommandBuffer, *commands);
  return WBVK_OK;
}

static wbvk_status record_computing(wbvk_engine *engine, wbvk_slot *slot) {
  const wbvk_header *header = engine->plan.header;
  const VkBuffer near = slot->twin.buffer ? slot->twin.buffer : slot->host.buffer;
  uint64_t port = 0, staged = 0;
  WBVK_TRY(begin_new(engine, engine->commands, &slot->compute));
  /* The batch before may still be using the arena. */
  wbvk_barrier(engine, slot->compute, WBVK_SHADERS | WBVK_COPIES, WBVK_COPIES);
  for (; port < header->inputs; staged += wbvk_staged_size(engine->plan.inputs[port++]))
    wbvk_record_copy(engine, slot->compute, near, 1, staged, engine->plan.inputs[port]);
  WBVK_TRY(wbvk_record_network(engine, slot->compute));
  for (; port < wbvk_port_count(header); staged += wbvk_staged_size(engine->plan.inputs[port++]))
    wbvk_record_copy(engine, slot->compute, near, 0, staged, engine->plan.inputs[port]);
  wbvk_barrier(engine, slot->compute, WBVK_COPIES, WBVK_HOST);
  WBVK_CALL(EndCommandBuffer, slot->compute);
  return WBVK_OK;
}

static wbvk_status prepare(wbvk_engine *engine, wbvk_slot *slot) {
  const VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  const VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, NULL, 0, engine->copying_family};
  const uint64_t size = engine->staging.size;
  uint64_t input_bytes = 0;
  WBVK_CALL(CreateFence, engine->device, &fence, NULL, &slot->computed);
  WBVK_TRY(wbvk_create_buffer(engine, &slot->host, size, WBVK_ON_HOST));
  if (engine->copying_queue && size >= LEAST_TWIN_BYTES) {
    for (uint64_t n = 0; n < engine->plan.header->inputs; ++n) input_bytes += wbvk_staged_size(engine->plan.inputs[n]);
    if (!engine->copying_commands) WBVK_CALL(CreateCommandPool, engine->device, &pool, NULL, &engine->copying_commands);
    WBVK_TRY(wbvk_create_buffer(engine, &slot->twin, size, WBVK_FOR_BOTH_QUEUES));
    WBVK_TRY(record_crossing(engine, &slot->upload, &slot->host, &slot->twin, 0, input_bytes));
    WBVK_TRY(record_crossing(engine, &slot->download, &slot->twin, &slot->host, input_bytes, size));
  }
  WBVK_TRY(record_computing(engine, slot));
  slot->is_ready = 1;
  return WBVK_OK;
}

void wbvk_destroy_slot(wbvk_engine *engine, wbvk_slot *slot) {
  engine->vk.DestroyFence(engine->device, slot->computed, NULL);
  wbvk_destroy_buffer(engine, &slot->host);
  wbvk_destroy_buffer(engine, &slot->twin);
  memset(slot, 0, sizeof *slot);
}

static wbvk_status cross(wbvk_engine *engine, VkCommandBuffer commands) {
  if (!commands) return WBVK_OK;
  WBVK_TRY(wbvk_submit_to(engine, engine->copying_queue, commands, engine->fence));
  return wbvk_wait_for(engine, engine->fence);
}

static wbvk_status start_batch(wbvk_engine *engine, size_t batch, const void *const *inputs) {
  const wbvk_slot *slot = &engine->slots[batch % 2];
  const wbvk_span *ports = engine->plan.inputs;
  char *staged = slot->host.mapped;
  for (uint64_t n = 0; n < engine->plan.header->inputs; staged += wbvk_staged_size(ports[n++]))
    wbvk_copy_on_host(engine, staged, (const char *)inputs[n] + batch * ports[n].size, ports[n].size);
  WBVK_TRY(cross(engine, slot->upload));
  return wbvk_submit(engine, slot->compute, slot->computed);
}

static wbvk_status finish_batch(wbvk_engine *engine, size_t batch, void *const *outputs) {
  const wbvk_slot *slot = &engine->slots[batch % 2];
  const wbvk_plan *plan = &engine->plan;
  const char *staged = slot->host.mapped;
  WBVK_TRY(wbvk_wait_for(engine, slot->computed));
  WBVK_TRY(cross(engine, slot->download));
  for (uint64_t n = 0; n < plan->header->inputs; ++n) staged += wbvk_staged_size(plan->inputs[n]);
  for (uint64_t n = 0; n < plan->header->outputs; staged += wbvk_staged_size(plan->outputs[n++]))
    wbvk_copy_on_host(engine, (char *)outputs[n] + batch * plan->outputs[n].size, staged, plan->outputs[n].size);
  return wbvk_check_fault(engine, staged);
}

wbvk_status wbvk_run_batches(wbvk_engine *engine, size_t count, const void *const *inputs, void *const *outputs) {
  wbvk_status status;
  if (count < 2 || !engine->is_recorded) return count ? wbvk_run(engine, inputs, outputs) : WBVK_OK;
  for (wbvk_slot *slot = engine->slots; slot < engine->slots + 2; ++slot)
    if (!slot->is_ready && (status = prepare(engine, slot)) != WBVK_OK) {
      wbvk_destroy_slot(engine, slot);
      return status;
    }
  WBVK_TRY(start_batch(engine, 0, inputs));
  for (size_t next = 1; next < count; ++next) {
    WBVK_TRY(start_batch(engine, next, inputs));
    if ((status = finish_batch(engine, next - 1, outputs)) == WBVK_OK) continue;
    /* After a bad index the engine is still sound, so the batch that has started has to end. */
    if (!engine->is_lost) WBVK_TRY(wbvk_wait_for(engine, engine->slots[next % 2].computed));
    return status;
  }
  return finish_batch(engine, count - 1, outputs);
}
