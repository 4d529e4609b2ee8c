/* Stands in for absent hardware. It is a Vulkan loader that passes every call to the real one, and changes answers.

   STANDIN_LOADER is the real loader's path. STANDIN holds any of these words:
     gpu      the devices are discrete GPUs
     copier   they have a second family of queues, for copies alone, whose work the first one does
     bare     they have only what Vulkan 1.1 promises, and no timestamps
     full     no memory can be allocated
     lost     the device is lost as soon as a shader has been dispatched
     none     there is no driver */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "vulkan_api.h"

#define REAL(result, name, parameters) result(*real_##name) parameters;
WBVK_LOADER_FUNCTIONS(REAL)
WBVK_INSTANCE_FUNCTIONS(REAL)

static int has_dispatched;

static int is(const char *word) { return strstr(getenv("STANDIN"), word) != NULL; }

static void change(VkPhysicalDeviceProperties *properties) {
  if (is("gpu")) properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  if (is("gpu")) strcpy(properties->deviceName, "Stand-in GPU");
  if (!is("bare")) return;
  properties->apiVersion = 1 << 22 | 1 << 12;
  properties->limits.maxPerStageDescriptorStorageBuffers = 4;
  properties->limits.maxComputeSharedMemorySize = 16384;
  properties->limits.maxComputeWorkGroupInvocations = 128;
  properties->limits.maxComputeWorkGroupSize[0] = properties->limits.maxComputeWorkGroupSize[1] = 128;
}

static void GetPhysicalDeviceProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties *properties) {
  real_GetPhysicalDeviceProperties(device, properties);
  change(properties);
}

static void GetPhysicalDeviceProperties2(VkPhysicalDevice device, VkPhysicalDeviceProperties2 *all) {
  real_GetPhysicalDeviceProperties2(device, all);
  change(&all->properties);
  for (VkPhysicalDeviceSubgroupProperties *each = all->pNext; is("bare") && each; each = each->pNext)
    if (each->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES) each->supportedOperations = 1;
}

static void GetPhysicalDeviceFeatures2(VkPhysicalDevice device, VkPhysicalDeviceFeatures2 *features) {
  if (!is("bare")) real_GetPhysicalDeviceFeatures2(device, features);
}

static VkResult EnumerateDeviceExtensionProperties(VkPhysicalDevice device, const char *layer, uint32_t *count,
                                                   VkExtensionProperties *found) {
  return is("bare") ? (VkResult)(*count = 0) : real_EnumerateDeviceExtensionProperties(device, layer, count, found);
}

static void GetPhysicalDeviceQueueFamilyProperties(VkPhysicalDevice device, uint32_t *count, VkQueueFamilyProperties *found) {
  real_GetPhysicalDeviceQueueFamilyProperties(device, count, found);
  for (uint32_t n = 0; is("bare") && n < *count; ++n) found[n].timestampValidBits = 0;
  if (is("copier")) found[(*count)++].queueFlags = VK_QUEUE_TRANSFER_BIT;
}

static VkResult CreateDevice(VkPhysicalDevice device, const VkDeviceCreateInfo *info, const void *allocator, VkDevice *made) {
  VkDeviceCreateInfo own = *info;
  if (is("copier")) own.queueCreateInfoCount = 1;
  return real_CreateDevice(device, &own, allocator, made);
}

static void GetDeviceQueue(VkDevice device, uint32_t family, uint32_t index, VkQueue *queue) {
  real_GetDeviceQueue(device, is("copier") ? 0 : family, index, queue);
}

static VkResult CreateCommandPool(VkDevice device, const VkCommandPoolCreateInfo *info, const void *allocator, VkCommandPool *made) {
  VkCommandPoolCreateInfo own = *info;
  if (is("copier")) own.queueFamilyIndex = 0;
  return real_CreateCommandPool(device, &own, allocator, made);
}

static VkResult CreateBuffer(VkDevice device, const VkBufferCreateInfo *info, const void *allocator, VkBuffer *made) {
  VkBufferCreateInfo own = *info;
  if (is("copier") && own.sharingMode) puts("A buffer is for both queues."), own.sharingMode = 0;
  return real_CreateBuffer(device, &own, allocator, made);
}

static VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info, const void *allocator, VkDeviceMemory *made) {
  return is("full") ? VK_ERROR_OUT_OF_DEVICE_MEMORY : real_AllocateMemory(device, info, allocator, made);
}

static void CmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
  has_dispatched = 1;
  real_CmdDispatch(commands, x, y, z);
}

static VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *info, VkFence fence) {
  return is("lost") && has_dispatched ? VK_ERROR_DEVICE_LOST : real_QueueSubmit(queue, count, info, fence);
}

static VkResult CreateInstance(const VkInstanceCreateInfo *info, const void *allocator, VkInstance *made) {
  has_dispatched = 0;
  return is("none") ? -9 : real_CreateInstance(info, allocator, made);
}

void *vkGetInstanceProcAddr(VkInstance instance, const char *wanted) {
  void *(*find)(VkInstance, const char *) = dlsym(dlopen(getenv("STANDIN_LOADER"), RTLD_NOW), "vkGetInstanceProcAddr");
#define OWN(name) if (!strcmp(wanted, "vk" #name)) return real_##name = find(instance, wanted), (void *)name;
  OWN(GetPhysicalDeviceProperties) OWN(GetPhysicalDeviceProperties2) OWN(GetPhysicalDeviceFeatures2)
  OWN(EnumerateDeviceExtensionProperties) OWN(GetPhysicalDeviceQueueFamilyProperties) OWN(AllocateMemory)
  OWN(CmdDispatch) OWN(QueueSubmit) OWN(CreateInstance) OWN(CreateDevice) OWN(GetDeviceQueue)
  OWN(CreateCommandPool) OWN(CreateBuffer)
  return find(instance, wanted);
}
