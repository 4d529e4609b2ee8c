/* Running a loaded engine.

   One command buffer is recorded when the engine is loaded: it copies the inputs from a mapped buffer, dispatches the
   steps, and copies the outputs back. So a run is a memcpy for each tensor, one submission and one wait.

   Only a large input or output is copied by commands of its own, in pieces, so that one piece crosses the bus while the
   host copies another. */
#include <stdlib.h>
#include <string.h>

#include "engine.h"
#include "workers.h"

/* One core copies more slowly than a GPU's bus does, so a few threads share each piece. */
enum { LEAST_PIECE_BYTES = 1 << 20, MOST_PIECES = 8, COPYING_THREADS = 4, COPIED_PART_BYTES = 1 << 17 };

static int is_large(wbvk_span port) { return port.size >= 2 * LEAST_PIECE_BYTES; }

void wbvk_record_copy(wbvk_engine *engine, VkCommandBuffer commands, VkBuffer buffer, int is_input, uint64_t staged,
                      wbvk_span place) {
  const VkBufferCopy region = {is_input ? staged : place.offset, is_input ? place.offset : staged, place.size};
  const VkBuffer arena = engine->arena.buffer;
  if (place.size) engine->vk.CmdCopyBuffer(commands, is_input ? buffer : arena, is_input ? arena : buffer, 1, &region);
}

wbvk_status wbvk_record_network(wbvk_engine *engine, VkCommandBuffer commands) {
  wbvk_barrier(engine, commands, WBVK_SHADERS | WBVK_COPIES, WBVK_SHADERS | WBVK_COPIES);
  WBVK_TRY(wbvk_record_steps(engine, commands, 0, (uint32_t)engine->plan.header->steps));
  wbvk_barrier(engine, commands, WBVK_SHADERS, WBVK_COPIES);
  return WBVK_OK;
}

static wbvk_status record_pieces(wbvk_engine *engine, uint64_t port, uint64_t staged) {
  const VkCommandBufferAllocateInfo one = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL, engine->commands, 0, 1};
  const VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  const wbvk_span whole = engine->plan.inputs[port];
  const uint64_t count = whole.size / LEAST_PIECE_BYTES < MOST_PIECES ? whole.size / LEAST_PIECE_BYTES : MOST_PIECES;
  const uint64_t each = wbvk_staged_size((wbvk_span){0, (whole.size + count - 1) / count});
  const int is_input = port < engine->plan.header->inputs;
  for (uint64_t start = 0; start < whole.size; start += each) {
    wbvk_piece *piece = &engine->pieces[engine->piece_count++];
    const wbvk_span place = {whole.offset + start, whole.size - start < each ? whole.size - start : each};
    *piece = (wbvk_piece){port, start, place.size, engine->staging.mapped + staged + start, NULL, 0};
    if (!is_input) WBVK_CALL(CreateFence, engine->device, &fence, NULL, &piece->fence);
    WBVK_CALL(AllocateCommandBuffers, engine->device, &one, &piece->commands);
    WBVK_TRY(wbvk_begin(engine, piece->commands));
    wbvk_record_copy(engine, piece->commands, engine->staging.buffer, is_input, staged + start, place);
    if (!is_input) wbvk_barrier(engine, piece->commands, WBVK_COPIES, WBVK_HOST);
    WBVK_CALL(EndCommandBuffer, piece->commands);
  }
  if (!engine->workers) engine->workers = wb_workers_start(COPYING_THREADS);
  return engine->workers ? WBVK_OK : wbvk_check(engine, VK_ERROR_OUT_OF_HOST_MEMORY, "the copying threads");
}

/* The ports from `first` up to `end`, which are all inputs or all outputs. `staged` moves past them. */
static wbvk_status record_ports(wbvk_engine *engine, uint64_t first, uint64_t end, uint64_t *staged) {
  for (const wbvk_span *ports = engine->plan.inputs; first < end; *staged += wbvk_staged_size(ports[first++])) {
    if (is_large(ports[first]))
      WBVK_TRY(record_pieces(engine, first, *staged));
    else
      wbvk_record_copy(engine, engine->whole, engine->staging.buffer, first < engine->plan.header->inputs, *staged,
                       ports[first]);
  }
  return WBVK_OK;
}

wbvk_status wbvk_record(wbvk_engine *engine) {
  const wbvk_header *header = engine->plan.header;
  uint64_t staged = 0;
  engine->pieces = (wbvk_piece *)calloc(MOST_PIECES * wbvk_port_count(header), sizeof *engine->pieces);
  if (!engine->pieces) return wbvk_check(engine, VK_ERROR_OUT_OF_HOST_MEMORY, "the copies");
  WBVK_TRY(wbvk_begin(engine, engine->whole));
  WBVK_TRY(record_ports(engine, 0, header->inputs, &staged));
  WBVK_TRY(wbvk_record_network(engine, engine->whole));
  WBVK_TRY(record_ports(engine, header->inputs, wbvk_port_count(header), &staged));
  wbvk_barrier(engine, engine->whole, WBVK_COPIES, WBVK_HOST);
  WBVK_CALL(EndCommandBuffer, engine->whole);
  engine->is_recorded = 1;
  return WBVK_OK;
}

typedef struct {
  char *to;
  const char *from;
  size_t size;
} host_copy;

static void copy_part(const void *job, int part) {
  const host_copy *copy = (const host_copy *)job;
  const size_t start = (size_t)part * COPIED_PART_BYTES, left = copy->size - start;
  memcpy(copy->to + start, copy->from + start, left < COPIED_PART_BYTES ? left : COPIED_PART_BYTES);
}

void wbvk_copy_on_host(wbvk_engine *engine, char *to, const char *from, uint64_t size) {
  const host_copy copy = {to, from, (size_t)size};
  if (engine->workers && size > COPIED_PART_BYTES)
    wb_workers_spread(engine->workers, copy_part, &copy, (int)((size + COPIED_PART_BYTES - 1) / COPIED_PART_BYTES));
  else
    memcpy(to, from, (size_t)size);
}

wbvk_status wbvk_check_fault(wbvk_engine *engine, const char *staged) {
  const wbvk_plan *plan = &engine->plan;
  uint64_t fault = 0;
  if (plan->header->faults) memcpy(&fault, staged, sizeof fault);
  if (fault > plan->header->faults) return wbvk_fail(engine, WBVK_FAILED, "The device has given a wrong result.");
  return fault ? wbvk_fail(engine, WBVK_BAD_INDEX, "%s", plan->data + plan->faults[fault - 1].offset) : WBVK_OK;
}

wbvk_status wbvk_run(wbvk_engine *engine, const void *const *inputs, void *const *outputs) {
  const wbvk_plan *plan = &engine->plan;
  const wbvk_piece *piece = engine->pieces, *end;
  char *staged = engine->staging.mapped;
  if (!engine->is_recorded) return wbvk_fail(engine, WBVK_FAILED, "The engine has not been loaded.");
  for (end = piece + engine->piece_count; piece < end && piece->port < plan->header->inputs; ++piece) {
    wbvk_copy_on_host(engine, piece->staged, (const char *)inputs[piece->port] + piece->start, piece->size);
    WBVK_TRY(wbvk_submit(engine, piece->commands, 0));
  }
  for (uint64_t n = 0; n < plan->header->inputs; staged += wbvk_staged_size(plan->inputs[n++]))
    if (!is_large(plan->inputs[n])) memcpy(staged, inputs[n], (size_t)plan->inputs[n].size);
  WBVK_TRY(wbvk_submit(engine, engine->whole, engine->fence));
  for (const wbvk_piece *later = piece; later < end; ++later) WBVK_TRY(wbvk_submit(engine, later->commands, later->fence));

  WBVK_TRY(wbvk_wait_for(engine, engine->fence));
  for (uint64_t n = 0; n < plan->header->outputs; staged += wbvk_staged_size(plan->outputs[n++]))
    if (!is_large(plan->outputs[n])) memcpy(outputs[n], staged, (size_t)plan->outputs[n].size);
  for (; piece < end; ++piece) {
    WBVK_TRY(wbvk_wait_for(engine, piece->fence));
    wbvk_copy_on_host(engine, (char *)outputs[piece->port - plan->header->inputs] + piece->start, piece->staged, piece->size);
  }
  return wbvk_check_fault(engine, staged);
}
