/* The part of Vulkan's interface that the runtime uses, so that it builds without the SDK.

   Names are Vulkan's. Members called `unused` stand for those that the runtime never touches. */
#ifndef WBVK_VULKAN_API_H
#define WBVK_VULKAN_API_H

#include <stddef.h>
#include <stdint.h>

#if defined(_WIN32)
#define VKAPI_PTR __stdcall
#elif defined(__ANDROID__) && defined(__arm__)
#define VKAPI_PTR __attribute__((pcs("aapcs-vfp")))
#else
#define VKAPI_PTR
#endif

typedef int32_t VkResult;
typedef void *VkInstance, *VkPhysicalDevice, *VkDevice, *VkQueue, *VkCommandBuffer;
typedef uint64_t VkBuffer, VkDeviceMemory, VkShaderModule, VkPipeline, VkPipelineLayout, VkDescriptorSetLayout,
    VkDescriptorPool, VkDescriptorSet, VkCommandPool, VkFence, VkQueryPool;

enum {
  VK_SUCCESS = 0,
  VK_NOT_READY = 1,
  VK_ERROR_OUT_OF_HOST_MEMORY = -1,
  VK_ERROR_OUT_OF_DEVICE_MEMORY = -2,
  VK_ERROR_DEVICE_LOST = -4,

  VK_STRUCTURE_TYPE_APPLICATION_INFO = 0,
  VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO = 1,
  VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO = 2,
  VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO = 3,
  VK_STRUCTURE_TYPE_SUBMIT_INFO = 4,
  VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO = 5,
  VK_STRUCTURE_TYPE_FENCE_CREATE_INFO = 8,
  VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO = 11,
  VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO = 12,
  VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO = 16,
  VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO = 18,
  VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO = 29,
  VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO = 30,
  VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO = 32,
  VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO = 33,
  VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO = 34,
  VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET = 35,
  VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO = 39,
  VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO = 40,
  VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO = 42,
  VK_STRUCTURE_TYPE_MEMORY_BARRIER = 46,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2 = 1000059000,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2 = 1000059001,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2 = 1000059006,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES = 1000071004,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES = 1000082000,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES = 1000083000,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES = 1000094000,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES = 1000168000,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_8BIT_STORAGE_FEATURES = 1000177000,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES = 1000196000,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES = 1000211000,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES = 1000225000,
  VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO = 1000225001,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES = 1000225002,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT = 1000237000,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES = 1000280000,
  VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR = 1000506000,
  VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR = 1000506001,

  VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR = 0x1,
  VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU = 1,
  VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU = 2,
  VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU = 3,
  VK_PHYSICAL_DEVICE_TYPE_CPU = 4,
  VK_QUEUE_COMPUTE_BIT = 0x2,
  VK_QUEUE_TRANSFER_BIT = 0x4,
  VK_QUEUE_SPARSE_BINDING_BIT = 0x8,
  VK_SHARING_MODE_CONCURRENT = 1,
  VK_SUBGROUP_FEATURE_VOTE_BIT = 0x2,
  VK_SUBGROUP_FEATURE_ARITHMETIC_BIT = 0x4,
  VK_SUBGROUP_FEATURE_BALLOT_BIT = 0x8,
  VK_SUBGROUP_FEATURE_SHUFFLE_BIT = 0x10,
  VK_SUBGROUP_FEATURE_CLUSTERED_BIT = 0x40,
  VK_SCOPE_SUBGROUP_KHR = 3,
  VK_MEMORY_HEAP_DEVICE_LOCAL_BIT = 0x1,
  VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT = 0x1,
  VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT = 0x2,
  VK_MEMORY_PROPERTY_HOST_COHERENT_BIT = 0x4,
  VK_MEMORY_PROPERTY_HOST_CACHED_BIT = 0x8,
  VK_BUFFER_USAGE_TRANSFER_SRC_BIT = 0x1,
  VK_BUFFER_USAGE_TRANSFER_DST_BIT = 0x2,
  VK_BUFFER_USAGE_STORAGE_BUFFER_BIT = 0x20,
  VK_DESCRIPTOR_TYPE_STORAGE_BUFFER = 7,
  VK_SHADER_STAGE_COMPUTE_BIT = 0x20,
  VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT = 0x2,
  VK_PIPELINE_BIND_POINT_COMPUTE = 1,
  VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT = 0x800,
  VK_PIPELINE_STAGE_TRANSFER_BIT = 0x1000,
  VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT = 0x2000,
  VK_PIPELINE_STAGE_HOST_BIT = 0x4000,
  VK_ACCESS_SHADER_READ_BIT = 0x20,
  VK_ACCESS_SHADER_WRITE_BIT = 0x40,
  VK_ACCESS_TRANSFER_READ_BIT = 0x800,
  VK_ACCESS_TRANSFER_WRITE_BIT = 0x1000,
  VK_ACCESS_HOST_READ_BIT = 0x2000,
  VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT = 0x2,
  VK_QUERY_TYPE_TIMESTAMP = 2,
  VK_QUERY_RESULT_64_BIT = 0x1,
  VK_QUERY_RESULT_WAIT_BIT = 0x2
};

/* How a structure starts that can be extended, and one that the driver fills. */
#define WBVK_GIVEN int32_t sType; const void *pNext
#define WBVK_FILLED int32_t sType; void *pNext

typedef struct { WBVK_GIVEN; const char *pApplicationName; uint32_t applicationVersion; const char *pEngineName;
                 uint32_t engineVersion, apiVersion; } VkApplicationInfo;
typedef struct { WBVK_GIVEN; uint32_t flags; const VkApplicationInfo *pApplicationInfo; uint32_t enabledLayerCount;
                 const char *const *ppEnabledLayerNames; uint32_t enabledExtensionCount;
                 const char *const *ppEnabledExtensionNames; } VkInstanceCreateInfo;
typedef struct { char extensionName[256]; uint32_t specVersion; } VkExtensionProperties;

typedef struct { uint32_t unused0[7], maxStorageBufferRange, unused1[3]; uint64_t unused2[2];
                 uint32_t unused3[3], maxPerStageDescriptorStorageBuffers, unused4[3], maxPerStageResources, unused5[3],
                     maxDescriptorSetStorageBuffers, unused6[26], maxComputeSharedMemorySize,
                     maxComputeWorkGroupCount[3], maxComputeWorkGroupInvocations, maxComputeWorkGroupSize[3],
                     unused7[13];
                 size_t unused8; uint64_t unused9[3]; uint32_t unused10[22]; float timestampPeriod;
                 uint32_t unused11[12]; uint64_t unused12[3]; } VkPhysicalDeviceLimits;
typedef struct { uint32_t apiVersion, driverVersion, vendorID, deviceID, deviceType; char deviceName[256];
                 uint8_t unused0[16]; VkPhysicalDeviceLimits limits; uint32_t unused1[5]; } VkPhysicalDeviceProperties;
typedef struct { WBVK_FILLED; VkPhysicalDeviceProperties properties; } VkPhysicalDeviceProperties2;
typedef struct { WBVK_FILLED; uint8_t deviceUUID[16], unused0[24]; uint32_t unused1[2]; } VkPhysicalDeviceIDProperties;
typedef struct { WBVK_FILLED; uint32_t subgroupSize, supportedStages, supportedOperations, unused; }
    VkPhysicalDeviceSubgroupProperties;
typedef struct { WBVK_FILLED; uint32_t unused; uint64_t maxMemoryAllocationSize; }
    VkPhysicalDeviceMaintenance3Properties;
typedef struct { WBVK_FILLED; uint32_t driverID; char driverName[256], driverInfo[256]; uint8_t unused[4]; }
    VkPhysicalDeviceDriverProperties;
typedef struct { WBVK_FILLED; uint32_t minSubgroupSize, maxSubgroupSize, maxComputeWorkgroupSubgroups,
                     requiredSubgroupSizeStages; } VkPhysicalDeviceSubgroupSizeControlProperties;
typedef struct { WBVK_FILLED; uint32_t MSize, NSize, KSize, AType, BType, CType, ResultType, saturatingAccumulation,
                     scope; } VkCooperativeMatrixPropertiesKHR;
typedef struct { uint32_t queueFlags, queueCount, timestampValidBits, unused[3]; } VkQueueFamilyProperties;
typedef struct { uint32_t propertyFlags, heapIndex; } VkMemoryType;
typedef struct { uint64_t size; uint32_t flags; } VkMemoryHeap;
typedef struct { uint32_t memoryTypeCount; VkMemoryType memoryTypes[32]; uint32_t memoryHeapCount;
                 VkMemoryHeap memoryHeaps[16]; } VkPhysicalDeviceMemoryProperties;
typedef struct { WBVK_FILLED; VkPhysicalDeviceMemoryProperties memoryProperties; } VkPhysicalDeviceMemoryProperties2;
typedef struct { WBVK_FILLED; uint64_t heapBudget[16], heapUsage[16]; } VkPhysicalDeviceMemoryBudgetPropertiesEXT;

typedef struct { uint32_t unused0[39], shaderFloat64, shaderInt64, shaderInt16, unused1[13]; } VkPhysicalDeviceFeatures;
typedef struct { WBVK_FILLED; VkPhysicalDeviceFeatures features; } VkPhysicalDeviceFeatures2;
typedef struct { WBVK_FILLED; uint32_t storageBuffer16BitAccess, unused[3]; } VkPhysicalDevice16BitStorageFeatures;
typedef struct { WBVK_FILLED; uint32_t storageBuffer8BitAccess, unused[2]; } VkPhysicalDevice8BitStorageFeatures;
typedef struct { WBVK_FILLED; uint32_t shaderFloat16, shaderInt8; } VkPhysicalDeviceShaderFloat16Int8Features;
typedef struct { WBVK_FILLED; uint32_t vulkanMemoryModel, unused[2]; } VkPhysicalDeviceVulkanMemoryModelFeatures;
typedef struct { WBVK_FILLED; uint32_t subgroupSizeControl, computeFullSubgroups; }
    VkPhysicalDeviceSubgroupSizeControlFeatures;
typedef struct { WBVK_FILLED; uint32_t shaderIntegerDotProduct; } VkPhysicalDeviceShaderIntegerDotProductFeatures;
typedef struct { WBVK_FILLED; uint32_t cooperativeMatrix, cooperativeMatrixRobustBufferAccess; }
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR;

typedef struct { WBVK_GIVEN; uint32_t flags, queueFamilyIndex, queueCount; const float *pQueuePriorities; }
    VkDeviceQueueCreateInfo;
typedef struct { WBVK_GIVEN; uint32_t flags, queueCreateInfoCount; const VkDeviceQueueCreateInfo *pQueueCreateInfos;
                 uint32_t enabledLayerCount; const char *const *ppEnabledLayerNames; uint32_t enabledExtensionCount;
                 const char *const *ppEnabledExtensionNames; const void *pEnabledFeatures; } VkDeviceCreateInfo;

typedef struct { WBVK_GIVEN; uint32_t flags; uint64_t size; uint32_t usage, sharingMode, queueFamilyIndexCount;
                 const uint32_t *pQueueFamilyIndices; } VkBufferCreateInfo;
typedef struct { uint64_t size, alignment; uint32_t memoryTypeBits; } VkMemoryRequirements;
typedef struct { WBVK_GIVEN; uint64_t allocationSize; uint32_t memoryTypeIndex; } VkMemoryAllocateInfo;

typedef struct { WBVK_GIVEN; uint32_t flags; size_t codeSize; const uint32_t *pCode; } VkShaderModuleCreateInfo;
typedef struct { uint32_t constantID, offset; size_t size; } VkSpecializationMapEntry;
typedef struct { uint32_t mapEntryCount; const VkSpecializationMapEntry *pMapEntries; size_t dataSize;
                 const void *pData; } VkSpecializationInfo;
typedef struct { WBVK_FILLED; uint32_t requiredSubgroupSize; } VkPipelineShaderStageRequiredSubgroupSizeCreateInfo;
typedef struct { WBVK_GIVEN; uint32_t flags, stage; VkShaderModule module; const char *pName;
                 const VkSpecializationInfo *pSpecializationInfo; } VkPipelineShaderStageCreateInfo;
typedef struct { WBVK_GIVEN; uint32_t flags; VkPipelineShaderStageCreateInfo stage; VkPipelineLayout layout;
                 VkPipeline basePipelineHandle; int32_t basePipelineIndex; } VkComputePipelineCreateInfo;
typedef struct { uint32_t stageFlags, offset, size; } VkPushConstantRange;
typedef struct { WBVK_GIVEN; uint32_t flags, setLayoutCount; const VkDescriptorSetLayout *pSetLayouts;
                 uint32_t pushConstantRangeCount; const VkPushConstantRange *pPushConstantRanges; }
    VkPipelineLayoutCreateInfo;

typedef struct { uint32_t binding, descriptorType, descriptorCount, stageFlags; const void *pImmutableSamplers; }
    VkDescriptorSetLayoutBinding;
typedef struct { WBVK_GIVEN; uint32_t flags, bindingCount; const VkDescriptorSetLayoutBinding *pBindings; }
    VkDescriptorSetLayoutCreateInfo;
typedef struct { uint32_t type, descriptorCount; } VkDescriptorPoolSize;
typedef struct { WBVK_GIVEN; uint32_t flags, maxSets, poolSizeCount; const VkDescriptorPoolSize *pPoolSizes; }
    VkDescriptorPoolCreateInfo;
typedef struct { WBVK_GIVEN; VkDescriptorPool descriptorPool; uint32_t descriptorSetCount;
                 const VkDescriptorSetLayout *pSetLayouts; } VkDescriptorSetAllocateInfo;
typedef struct { VkBuffer buffer; uint64_t offset, range; } VkDescriptorBufferInfo;
typedef struct { WBVK_GIVEN; VkDescriptorSet dstSet; uint32_t dstBinding, dstArrayElement, descriptorCount,
                     descriptorType;
                 const void *pImageInfo; const VkDescriptorBufferInfo *pBufferInfo; const void *pTexelBufferView; }
    VkWriteDescriptorSet;

typedef struct { WBVK_GIVEN; uint32_t flags, queueFamilyIndex; } VkCommandPoolCreateInfo;
typedef struct { WBVK_GIVEN; VkCommandPool commandPool; uint32_t level, commandBufferCount; }
    VkCommandBufferAllocateInfo;
typedef struct { WBVK_GIVEN; uint32_t flags; const void *pInheritanceInfo; } VkCommandBufferBeginInfo;
typedef struct { WBVK_GIVEN; uint32_t srcAccessMask, dstAccessMask; } VkMemoryBarrier;
typedef struct { uint64_t srcOffset, dstOffset, size; } VkBufferCopy;
typedef struct { WBVK_GIVEN; uint32_t flags; } VkFenceCreateInfo;
typedef struct { WBVK_GIVEN; uint32_t flags, queryType, queryCount, pipelineStatistics; } VkQueryPoolCreateInfo;
typedef struct { WBVK_GIVEN; uint32_t waitSemaphoreCount; const void *pWaitSemaphores, *pWaitDstStageMask;
                 uint32_t commandBufferCount; const VkCommandBuffer *pCommandBuffers; uint32_t signalSemaphoreCount;
                 const void *pSignalSemaphores; } VkSubmitInfo;

/* Each function with its result and its parameters. The last but one of a `Create` is the allocator. */
#define WBVK_LOADER_FUNCTIONS(F) \
  F(VkResult, EnumerateInstanceExtensionProperties, (const char *, uint32_t *, VkExtensionProperties *)) \
  F(VkResult, CreateInstance, (const VkInstanceCreateInfo *, const void *, VkInstance *))

#define WBVK_INSTANCE_FUNCTIONS(F) \
  F(void, DestroyInstance, (VkInstance, const void *)) \
  F(VkResult, EnumeratePhysicalDevices, (VkInstance, uint32_t *, VkPhysicalDevice *)) \
  F(VkResult, EnumerateDeviceExtensionProperties, (VkPhysicalDevice, const char *, uint32_t *, VkExtensionProperties *)) \
  F(void, GetPhysicalDeviceProperties, (VkPhysicalDevice, VkPhysicalDeviceProperties *)) \
  F(void, GetPhysicalDeviceProperties2, (VkPhysicalDevice, VkPhysicalDeviceProperties2 *)) \
  F(void, GetPhysicalDeviceFeatures2, (VkPhysicalDevice, VkPhysicalDeviceFeatures2 *)) \
  F(void, GetPhysicalDeviceMemoryProperties, (VkPhysicalDevice, VkPhysicalDeviceMemoryProperties *)) \
  F(void, GetPhysicalDeviceMemoryProperties2, (VkPhysicalDevice, VkPhysicalDeviceMemoryProperties2 *)) \
  F(void, GetPhysicalDeviceQueueFamilyProperties, (VkPhysicalDevice, uint32_t *, VkQueueFamilyProperties *)) \
  F(VkResult, GetPhysicalDeviceCooperativeMatrixPropertiesKHR, \
    (VkPhysicalDevice, uint32_t *, VkCooperativeMatrixPropertiesKHR *)) \
  F(VkResult, CreateDevice, (VkPhysicalDevice, const VkDeviceCreateInfo *, const void *, VkDevice *)) \
  F(void, DestroyDevice, (VkDevice, const void *)) \
  F(void, GetDeviceQueue, (VkDevice, uint32_t, uint32_t, VkQueue *)) \
  F(VkResult, DeviceWaitIdle, (VkDevice)) \
  F(VkResult, CreateBuffer, (VkDevice, const VkBufferCreateInfo *, const void *, VkBuffer *)) \
  F(void, DestroyBuffer, (VkDevice, VkBuffer, const void *)) \
  F(void, GetBufferMemoryRequirements, (VkDevice, VkBuffer, VkMemoryRequirements *)) \
  F(VkResult, AllocateMemory, (VkDevice, const VkMemoryAllocateInfo *, const void *, VkDeviceMemory *)) \
  F(void, FreeMemory, (VkDevice, VkDeviceMemory, const void *)) \
  F(VkResult, BindBufferMemory, (VkDevice, VkBuffer, VkDeviceMemory, uint64_t)) \
  F(VkResult, MapMemory, (VkDevice, VkDeviceMemory, uint64_t, uint64_t, uint32_t, void **)) \
  F(VkResult, CreateShaderModule, (VkDevice, const VkShaderModuleCreateInfo *, const void *, VkShaderModule *)) \
  F(void, DestroyShaderModule, (VkDevice, VkShaderModule, const void *)) \
  F(VkResult, CreateDescriptorSetLayout, \
    (VkDevice, const VkDescriptorSetLayoutCreateInfo *, const void *, VkDescriptorSetLayout *)) \
  F(void, DestroyDescriptorSetLayout, (VkDevice, VkDescriptorSetLayout, const void *)) \
  F(VkResult, CreatePipelineLayout, (VkDevice, const VkPipelineLayoutCreateInfo *, const void *, VkPipelineLayout *)) \
  F(void, DestroyPipelineLayout, (VkDevice, VkPipelineLayout, const void *)) \
  F(VkResult, CreateComputePipelines, \
    (VkDevice, uint64_t, uint32_t, const VkComputePipelineCreateInfo *, const void *, VkPipeline *)) \
  F(void, DestroyPipeline, (VkDevice, VkPipeline, const void *)) \
  F(VkResult, CreateDescriptorPool, (VkDevice, const VkDescriptorPoolCreateInfo *, const void *, VkDescriptorPool *)) \
  F(void, DestroyDescriptorPool, (VkDevice, VkDescriptorPool, const void *)) \
  F(VkResult, AllocateDescriptorSets, (VkDevice, const VkDescriptorSetAllocateInfo *, VkDescriptorSet *)) \
  F(void, UpdateDescriptorSets, (VkDevice, uint32_t, const VkWriteDescriptorSet *, uint32_t, const void *)) \
  F(VkResult, CreateCommandPool, (VkDevice, const VkCommandPoolCreateInfo *, const void *, VkCommandPool *)) \
  F(void, DestroyCommandPool, (VkDevice, VkCommandPool, const void *)) \
  F(VkResult, AllocateCommandBuffers, (VkDevice, const VkCommandBufferAllocateInfo *, VkCommandBuffer *)) \
  F(VkResult, BeginCommandBuffer, (VkCommandBuffer, const VkCommandBufferBeginInfo *)) \
  F(VkResult, EndCommandBuffer, (VkCommandBuffer)) \
  F(void, CmdBindPipeline, (VkCommandBuffer, uint32_t, VkPipeline)) \
  F(void, CmdBindDescriptorSets, \
    (VkCommandBuffer, uint32_t, VkPipelineLayout, uint32_t, uint32_t, const VkDescriptorSet *, uint32_t, const void *)) \
  F(void, CmdPushConstants, (VkCommandBuffer, VkPipelineLayout, uint32_t, uint32_t, uint32_t, const void *)) \
  F(void, CmdDispatch, (VkCommandBuffer, uint32_t, uint32_t, uint32_t)) \
  F(void, CmdPipelineBarrier, (VkCommandBuffer, uint32_t, uint32_t, uint32_t, uint32_t, const VkMemoryBarrier *, \
                               uint32_t, const void *, uint32_t, const void *)) \
  F(void, CmdCopyBuffer, (VkCommandBuffer, VkBuffer, VkBuffer, uint32_t, const VkBufferCopy *)) \
  F(void, CmdFillBuffer, (VkCommandBuffer, VkBuffer, uint64_t, uint64_t, uint32_t)) \
  F(void, CmdResetQueryPool, (VkCommandBuffer, VkQueryPool, uint32_t, uint32_t)) \
  F(void, CmdWriteTimestamp, (VkCommandBuffer, uint32_t, VkQueryPool, uint32_t)) \
  F(VkResult, CreateQueryPool, (VkDevice, const VkQueryPoolCreateInfo *, const void *, VkQueryPool *)) \
  F(void, DestroyQueryPool, (VkDevice, VkQueryPool, const void *)) \
  F(VkResult, GetQueryPoolResults, (VkDevice, VkQueryPool, uint32_t, uint32_t, size_t, void *, uint64_t, uint32_t)) \
  F(VkResult, CreateFence, (VkDevice, const VkFenceCreateInfo *, const void *, VkFence *)) \
  F(void, DestroyFence, (VkDevice, VkFence, const void *)) \
  F(VkResult, ResetFences, (VkDevice, uint32_t, const VkFence *)) \
  F(VkResult, GetFenceStatus, (VkDevice, VkFence)) \
  F(VkResult, WaitForFences, (VkDevice, uint32_t, const VkFence *, uint32_t, uint64_t)) \
  F(VkResult, QueueSubmit, (VkQueue, uint32_t, const VkSubmitInfo *, VkFence))

#endif
