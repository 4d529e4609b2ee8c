/* Beginning, submitting and waiting for command buffers. */
#include "engine.h"

/* Waking a thread that sleeps on a fence takes tens of microseconds, so a short run is polled. */
static const double POLLING_SECONDS = 0.01;

void wbvk_barrier(wbvk_engine *engine, VkCommandBuffer commands, uint32_t before, uint32_t after) {
  const VkMemoryBarrier memory = {
      VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL,
      (before & WBVK_SHADERS ? VK_ACCESS_SHADER_WRITE_BIT : 0u) | (before & WBVK_COPIES ? VK_ACCESS_TRANSFER_WRITE_BIT : 0u),
      (after & WBVK_SHADERS ? VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT : 0u) |
          (after & WBVK_COPIES ? VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT : 0u) |
          (after & WBVK_HOST ? VK_ACCESS_HOST_READ_BIT : 0u)};
  engine->vk.CmdPipelineBarrier(commands, before, after, 0, 1, &memory, 0, NULL, 0, NULL);
}

wbvk_status wbvk_begin(wbvk_engine *engine, VkCommandBuffer commands) {
  const VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  if (engine->is_lost) return wbvk_check(engine, VK_ERROR_DEVICE_LOST, "");
  WBVK_CALL(BeginCommandBuffer, commands, &info);
  return WBVK_OK;
}

/* Whatever is submitted later sees what the scratch commands have written. */
wbvk_status wbvk_end_scratch(wbvk_engine *engine) {
  wbvk_barrier(engine, engine->scratch, WBVK_SHADERS | WBVK_COPIES, WBVK_SHADERS | WBVK_COPIES | WBVK_HOST);
  WBVK_CALL(EndCommandBuffer, engine->scratch);
  return WBVK_OK;
}

/* After a failure, earlier commands may still be running, so nothing more is submitted. */
static wbvk_status or_lost(wbvk_engine *engine, VkResult result, const char *function) {
  engine->is_lost |= result != VK_SUCCESS;
  return wbvk_check(engine, result, function);
}

wbvk_status wbvk_submit_to(wbvk_engine *engine, VkQueue queue, VkCommandBuffer commands, VkFence fence) {
  const VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
  if (engine->is_lost) return wbvk_check(engine, VK_ERROR_DEVICE_LOST, "");
  return or_lost(engine, engine->vk.QueueSubmit(queue, 1, &info, fence), "vkQueueSubmit");
}

wbvk_status wbvk_submit(wbvk_engine *engine, VkCommandBuffer commands, VkFence fence) {
  return wbvk_submit_to(engine, engine->queue, commands, fence);
}

wbvk_status wbvk_wait_for(wbvk_engine *engine, VkFence fence) {
  VkResult result = VK_NOT_READY;
  /* A software driver needs the core that would poll. */
  if (engine->properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU)
    for (const double end = wbvk_seconds() + POLLING_SECONDS; result == VK_NOT_READY && wbvk_seconds() < end;)
      result = engine->vk.GetFenceStatus(engine->device, fence);
  while (result > VK_SUCCESS) result = engine->vk.WaitForFences(engine->device, 1, &fence, 1, UINT64_MAX);
  WBVK_TRY(or_lost(engine, result, "vkWaitForFences"));
  return or_lost(engine, engine->vk.ResetFences(engine->device, 1, &fence), "vkResetFences");
}

wbvk_status wbvk_run_scratch(wbvk_engine *engine) {
  WBVK_TRY(wbvk_submit(engine, engine->scratch, engine->fence));
  return wbvk_wait_for(engine, engine->fence);
}
