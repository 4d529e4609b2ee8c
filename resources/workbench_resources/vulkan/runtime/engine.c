/* An engine from its making to its closing. All its tensors lie in one arena, and all its weights in a second buffer. */
#include "engine.h"

#include <stdlib.h>

#include "workers.h"

wbvk_engine *wbvk_new(void) { return (wbvk_engine *)calloc(1, sizeof(wbvk_engine)); }

const char *wbvk_error(const wbvk_engine *engine) { return engine ? engine->error : "Out of memory."; }

wbvk_status wbvk_load(wbvk_engine *engine, const void *weights, size_t size) {
  const wbvk_header *header = engine->plan.header;
  const VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, NULL,
                                        VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT, engine->family};
  const VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  VkCommandBufferAllocateInfo one = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandBufferCount = 1};
  uint64_t staged = 0;
  WBVK_TRY(wbvk_check_weights(engine, weights, size));
  WBVK_TRY(wbvk_create_device(engine));
  WBVK_CALL(CreateCommandPool, engine->device, &pool, NULL, &engine->commands);
  one.commandPool = engine->commands;
  WBVK_CALL(AllocateCommandBuffers, engine->device, &one, &engine->whole);
  WBVK_CALL(AllocateCommandBuffers, engine->device, &one, &engine->scratch);
  WBVK_CALL(CreateFence, engine->device, &fence, NULL, &engine->fence);

  for (uint64_t n = 0; n < wbvk_port_count(header); ++n) staged += wbvk_staged_size(engine->plan.inputs[n]);
  size -= (size_t)header->weights_start;
  WBVK_TRY(wbvk_create_buffer(engine, &engine->arena, header->arena_bytes, WBVK_ON_DEVICE));
  WBVK_TRY(wbvk_create_buffer(engine, &engine->weights, size, WBVK_ON_DEVICE));
  WBVK_TRY(wbvk_create_buffer(engine, &engine->staging, staged, WBVK_ON_HOST));
  WBVK_TRY(wbvk_transfer(engine, &engine->weights, 0, (const char *)weights + header->weights_start, NULL, size));
  WBVK_TRY(wbvk_begin(engine, engine->scratch));
  engine->vk.CmdFillBuffer(engine->scratch, engine->arena.buffer, 0, engine->arena.size, 0);
  WBVK_TRY(wbvk_end_scratch(engine));
  WBVK_TRY(wbvk_run_scratch(engine));
  return wbvk_bind_steps(engine);
}

void wbvk_close(wbvk_engine *engine) {
  if (!engine) return;
  if (engine->device) {
    engine->vk.DeviceWaitIdle(engine->device);
    engine->vk.DestroyCommandPool(engine->device, engine->commands, NULL);
    engine->vk.DestroyCommandPool(engine->device, engine->copying_commands, NULL);
    for (int n = 0; n < 2; ++n) wbvk_destroy_slot(engine, &engine->slots[n]);
    engine->vk.DestroyDescriptorPool(engine->device, engine->descriptors, NULL);
    for (uint64_t n = 0; engine->compiled && n < engine->plan.header->pipelines; ++n) {
      engine->vk.DestroyPipeline(engine->device, engine->compiled[n].pipeline, NULL);
      engine->vk.DestroyPipelineLayout(engine->device, engine->compiled[n].layout, NULL);
      engine->vk.DestroyDescriptorSetLayout(engine->device, engine->compiled[n].set_layout, NULL);
    }
    engine->vk.DestroyQueryPool(engine->device, engine->timestamps, NULL);
    engine->vk.DestroyFence(engine->device, engine->fence, NULL);
    for (size_t n = 0; n < engine->piece_count; ++n) engine->vk.DestroyFence(engine->device, engine->pieces[n].fence, NULL);
    wbvk_destroy_buffer(engine, &engine->arena);
    wbvk_destroy_buffer(engine, &engine->weights);
    wbvk_destroy_buffer(engine, &engine->staging);
    engine->vk.DestroyDevice(engine->device, NULL);
  }
  if (engine->instance && !engine->keeps_instance) engine->vk.DestroyInstance(engine->instance, NULL);
  wb_workers_stop(engine->workers);
  free(engine->compiled);
  free(engine->sets);
  free(engine->pieces);
  free(engine->plan.header);
  free(engine);
}
