/* Buffers and their memory, and copies between the host and a buffer outside a run. */
#include <string.h>

#include "engine.h"

enum { TRANSFER_BYTES = 1 << 24 };

wbvk_status wbvk_create_buffer(wbvk_engine *engine, wbvk_buffer *buffer, uint64_t size, wbvk_place place) {
  const int is_on_host = place == WBVK_ON_HOST, is_shared = place == WBVK_FOR_BOTH_QUEUES;
  const uint32_t families[] = {engine->family, engine->copying_family};
  const uint32_t mappable = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  /* The best first. Reading memory that the host does not cache is many times slower. */
  const uint32_t wishes[] = {is_on_host ? mappable | VK_MEMORY_PROPERTY_HOST_CACHED_BIT : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
                             is_on_host ? mappable : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT};
  const VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = buffer->size = size ? size : 4,
                                   .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                                            VK_BUFFER_USAGE_STORAGE_BUFFER_BIT,
                                   .sharingMode = is_shared ? VK_SHARING_MODE_CONCURRENT : 0,
                                   .queueFamilyIndexCount = is_shared ? 2 : 0, .pQueueFamilyIndices = families};
  VkPhysicalDeviceMemoryProperties memory;
  VkMemoryRequirements needs;
  VkResult result = VK_ERROR_OUT_OF_DEVICE_MEMORY;
  WBVK_CALL(CreateBuffer, engine->device, &info, NULL, &buffer->buffer);
  engine->vk.GetBufferMemoryRequirements(engine->device, buffer->buffer, &needs);
  engine->vk.GetPhysicalDeviceMemoryProperties(engine->physical, &memory);
  for (uint32_t n = 0; n < 2 * memory.memoryTypeCount && result != VK_SUCCESS; ++n) {
    const uint32_t type = n % memory.memoryTypeCount, wish = wishes[n / memory.memoryTypeCount];
    const uint32_t flags = memory.memoryTypes[type].propertyFlags;
    const VkMemoryAllocateInfo block = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, NULL, needs.size, type};
    /* Any higher flag marks memory for a special purpose, which needs a feature of its own. */
    const int fits = (flags & wish) == wish && flags < 2 * VK_MEMORY_PROPERTY_HOST_CACHED_BIT &&
                     memory.memoryHeaps[memory.memoryTypes[type].heapIndex].size >= needs.size;
    if (fits && needs.memoryTypeBits >> type & 1)
      result = engine->vk.AllocateMemory(engine->device, &block, NULL, &buffer->memory);
  }
  if (result != VK_SUCCESS) buffer->memory = 0;
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY)
    return wbvk_fail(engine, WBVK_CANNOT_RUN, "%s has too little free memory for a block of %.3g MB. Close other "
                     "programs that use it, or build the engine with a smaller batch or in fp16.",
                     is_on_host ? "This machine" : engine->properties.deviceName, (double)needs.size / 1e6);
  WBVK_TRY(wbvk_check(engine, result, "vkAllocateMemory"));
  WBVK_CALL(BindBufferMemory, engine->device, buffer->buffer, buffer->memory, 0);
  if (is_on_host) WBVK_CALL(MapMemory, engine->device, buffer->memory, 0, info.size, 0, (void **)&buffer->mapped);
  return WBVK_OK;
}

void wbvk_destroy_buffer(wbvk_engine *engine, const wbvk_buffer *buffer) {
  engine->vk.DestroyBuffer(engine->device, buffer->buffer, NULL);
  engine->vk.FreeMemory(engine->device, buffer->memory, NULL);
}

static wbvk_status transfer_through(wbvk_engine *engine, const wbvk_buffer *staging, const wbvk_buffer *buffer,
                                    uint64_t offset, const char *given, char *wanted, size_t size) {
  for (size_t done = 0; done < size; done += TRANSFER_BYTES) {
    const size_t part = size - done < TRANSFER_BYTES ? size - done : TRANSFER_BYTES;
    const VkBufferCopy region = {given ? 0 : offset + done, given ? offset + done : 0, part};
    if (given) memcpy(staging->mapped, given + done, part);
    WBVK_TRY(wbvk_begin(engine, engine->scratch));
    engine->vk.CmdCopyBuffer(engine->scratch, (given ? staging : buffer)->buffer, (given ? buffer : staging)->buffer, 1,
                             &region);
    WBVK_TRY(wbvk_end_scratch(engine));
    WBVK_TRY(wbvk_run_scratch(engine));
    if (!given) memcpy(wanted + done, staging->mapped, part);
  }
  return WBVK_OK;
}

wbvk_status wbvk_transfer(wbvk_engine *engine, const wbvk_buffer *buffer, uint64_t offset, const char *given,
                          char *wanted, size_t size) {
  wbvk_buffer staging = {0};
  wbvk_status status;
  if (offset > buffer->size || size > buffer->size - offset)
    return wbvk_fail(engine, WBVK_FAILED, "The copy reaches beyond its buffer.");
  status = wbvk_create_buffer(engine, &staging, size < TRANSFER_BYTES ? size : TRANSFER_BYTES, WBVK_ON_HOST);
  if (!status) status = transfer_through(engine, &staging, buffer, offset, given, wanted, size);
  wbvk_destroy_buffer(engine, &staging);
  return status;
}

wbvk_status wbvk_write(wbvk_engine *engine, uint64_t offset, const void *data, size_t size) {
  return wbvk_transfer(engine, &engine->arena, offset, (const char *)data, NULL, size);
}

wbvk_status wbvk_read(wbvk_engine *engine, uint64_t offset, void *data, size_t size) {
  return wbvk_transfer(engine, &engine->arena, offset, NULL, (char *)data, size);
}
