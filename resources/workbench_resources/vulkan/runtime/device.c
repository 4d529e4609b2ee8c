/* Finding the loader and the devices, asking a device what it has, and opening it. */
#ifdef _WIN32
#include <windows.h>
#else
#ifndef _POSIX_C_SOURCE
#define _POSIX_C_SOURCE 200809L
#endif
#include <dlfcn.h>
#include <time.h>
#endif

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine.h"
#include "system_threads.h"

enum { VULKAN_1_1 = 1 << 22 | 1 << 12, MOST_DEVICES = 64, MOST_FAMILIES = 32, MOST_SHAPES = 256, MOST_EXTENSIONS = 1024 };

/* A process's first instance is never destroyed. The loader unloads the drivers with the last instance, and NVIDIA's
   fails to load again once that has happened some dozens of times. */
static wb_shared has_kept_an_instance;

typedef void(VKAPI_PTR *any_function)(void);
typedef any_function(VKAPI_PTR *function_finder)(VkInstance, const char *);

/* The optional features that shaders may use, chained as Vulkan takes them, and the extensions that they are in. */
typedef struct {
  VkPhysicalDeviceFeatures2 core;
  VkPhysicalDevice16BitStorageFeatures storage16;
  VkPhysicalDevice8BitStorageFeatures storage8;
  VkPhysicalDeviceShaderFloat16Int8Features small_types;
  VkPhysicalDeviceVulkanMemoryModelFeatures memory_model;
  VkPhysicalDeviceSubgroupSizeControlFeatures size_control;
  VkPhysicalDeviceShaderIntegerDotProductFeatures dot_product;
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices;
  const char *extensions[8];
  uint32_t extension_count;
  int has_driver_properties, has_budget;
} feature_set;

wbvk_status wbvk_fail(wbvk_engine *engine, wbvk_status status, const char *format, ...) {
  va_list values;
  va_start(values, format);
  vsnprintf(engine->error, sizeof engine->error, format, values);
  va_end(values);
  return status;
}

wbvk_status wbvk_check(wbvk_engine *engine, VkResult result, const char *function) {
  const char *name = *engine->properties.deviceName ? engine->properties.deviceName : "Vulkan";
  if (result >= VK_SUCCESS) return WBVK_OK;
  if (result == VK_ERROR_DEVICE_LOST) {
    engine->is_lost = 1;
    return wbvk_fail(engine, WBVK_FAILED, "The device %s was lost: it was reset or removed, or a run took longer than "
                     "its driver allows. Load the engine again. If that happens again, use a smaller batch.", name);
  }
  if (result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY)
    return wbvk_fail(engine, WBVK_CANNOT_RUN, "%s has too little free memory for %s. Close other programs that use it.",
                     result == VK_ERROR_OUT_OF_HOST_MEMORY ? "This machine" : name, function);
  return wbvk_fail(engine, WBVK_FAILED, "%s failed on %s with VkResult %d. A newer driver may mend that.", function, name,
                   (int)result);
}

double wbvk_seconds(void) {
#ifdef _WIN32
  LARGE_INTEGER ticks, frequency;
  QueryPerformanceCounter(&ticks);
  QueryPerformanceFrequency(&frequency);
  return (double)ticks.QuadPart / (double)frequency.QuadPart;
#else
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
#endif
}

/* The loader is never unloaded, since drivers leave threads and exit handlers behind. */
static function_finder find_loader(void) {
#ifdef _WIN32
  const HMODULE loader = LoadLibraryExA("vulkan-1.dll", NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  return loader ? (function_finder)(any_function)GetProcAddress(loader, "vkGetInstanceProcAddr") : NULL;
#else
#if defined(__APPLE__)
  void *loader = dlopen("libvulkan.1.dylib", RTLD_NOW);
#elif defined(__ANDROID__)
  void *loader = dlopen("libvulkan.so", RTLD_NOW);
#else
  void *loader = dlopen("libvulkan.so.1", RTLD_NOW);
#endif
  void *address = loader ? dlsym(loader, "vkGetInstanceProcAddr") : NULL;
  function_finder find;
  memcpy(&find, &address, sizeof find);
  return find;
#endif
}

static int lists(const VkExtensionProperties *extensions, uint32_t count, const char *name) {
  while (count--)
    if (!strcmp(extensions[count].extensionName, name)) return 1;
  return 0;
}

static wbvk_status no_driver(wbvk_engine *engine) {
  return wbvk_fail(engine, WBVK_CANNOT_RUN, "This machine has no device with Vulkan 1.1 or later. Install the GPU's "
                   "driver, which for AMD and Intel on Debian and Ubuntu is mesa-vulkan-drivers.");
}

static wbvk_status create_instance(wbvk_engine *engine) {
  /* Without it, the loader hides MoltenVK. */
  const char *portability = "VK_KHR_portability_enumeration";
  const VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VULKAN_1_1};
  VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
  VkExtensionProperties extensions[64];
  uint32_t count = 64;
  const function_finder find = find_loader();
  if (!find)
    return wbvk_fail(engine, WBVK_CANNOT_RUN, "This machine has no Vulkan loader. Install the GPU's driver, and on "
                     "Debian and Ubuntu also libvulkan1.");
#define WBVK_FIND(result, name, parameters) \
  engine->vk.name = (result(VKAPI_PTR *) parameters)find(engine->instance, "vk" #name);
  WBVK_LOADER_FUNCTIONS(WBVK_FIND)
  if (engine->vk.EnumerateInstanceExtensionProperties(NULL, &count, extensions) >= VK_SUCCESS &&
      lists(extensions, count, portability)) {
    info.flags = VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR;
    info.enabledExtensionCount = 1;
    info.ppEnabledExtensionNames = &portability;
  }
  if (engine->vk.CreateInstance(&info, NULL, &engine->instance) != VK_SUCCESS) {
    engine->instance = NULL;
    return no_driver(engine);
  }
  WBVK_INSTANCE_FUNCTIONS(WBVK_FIND)
  engine->keeps_instance = wb_change(&has_kept_an_instance, 0, 1);
  return WBVK_OK;
}

/* The first family of queues that computes, or -1. */
static int compute_family(wbvk_engine *engine, VkPhysicalDevice device, uint32_t *timestamp_bits) {
  VkQueueFamilyProperties families[MOST_FAMILIES];
  uint32_t count = MOST_FAMILIES;
  engine->vk.GetPhysicalDeviceQueueFamilyProperties(device, &count, families);
  for (uint32_t n = 0; n < count; ++n)
    if (families[n].queueFlags & VK_QUEUE_COMPUTE_BIT) {
      *timestamp_bits = families[n].timestampValidBits;
      return (int)n;
    }
  return -1;
}

static wbvk_status usable_devices(wbvk_engine *engine, VkPhysicalDevice *usable, int *usable_count) {
  static const uint32_t order[] = {VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
                                   VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, 0, VK_PHYSICAL_DEVICE_TYPE_CPU};
  VkPhysicalDevice all[MOST_DEVICES];
  uint32_t count = MOST_DEVICES, bits;
  *usable_count = 0;
  if (!engine->instance) WBVK_TRY(create_instance(engine));
  if (engine->vk.EnumeratePhysicalDevices(engine->instance, &count, all) < VK_SUCCESS) count = 0;
  for (size_t rank = 0; rank < sizeof order / sizeof *order; ++rank)
    for (uint32_t n = 0; n < count; ++n) {
      VkPhysicalDeviceProperties found;
      engine->vk.GetPhysicalDeviceProperties(all[n], &found);
      if (found.deviceType == order[rank] && found.apiVersion >= VULKAN_1_1 && compute_family(engine, all[n], &bits) >= 0)
        usable[(*usable_count)++] = all[n];
    }
  return *usable_count ? WBVK_OK : no_driver(engine);
}

/* Puts a structure at the start of a chain. */
#define CHAIN(head, member, type) ((member).sType = (type), (member).pNext = (head).pNext, (head).pNext = &(member))

static wbvk_status find_features(wbvk_engine *engine, VkPhysicalDevice device, feature_set *set) {
  uint32_t count = MOST_EXTENSIONS;
  VkExtensionProperties *found = (VkExtensionProperties *)calloc(count, sizeof *found);
  VkPhysicalDeviceFeatures all;
  if (!found) return wbvk_check(engine, VK_ERROR_OUT_OF_HOST_MEMORY, "the list of extensions");
  if (engine->vk.EnumerateDeviceExtensionProperties(device, NULL, &count, found) < VK_SUCCESS) count = 0;
  memset(set, 0, sizeof *set);
  set->core.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2;
  CHAIN(set->core, set->storage16, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES);
#define USE(name) (lists(found, count, name) && (set->extensions[set->extension_count++] = (name)) != NULL)
  if (USE("VK_KHR_8bit_storage"))
    CHAIN(set->core, set->storage8, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_8BIT_STORAGE_FEATURES);
  if (USE("VK_KHR_shader_float16_int8"))
    CHAIN(set->core, set->small_types, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES);
  if (USE("VK_KHR_vulkan_memory_model"))
    CHAIN(set->core, set->memory_model, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES);
  if (USE("VK_EXT_subgroup_size_control"))
    CHAIN(set->core, set->size_control, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES);
  if (USE("VK_KHR_shader_integer_dot_product"))
    CHAIN(set->core, set->dot_product, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES);
  if (USE("VK_KHR_cooperative_matrix"))
    CHAIN(set->core, set->matrices, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR);
  set->has_budget = USE("VK_EXT_memory_budget");
  (void)USE("VK_KHR_portability_subset"); /* A device that has it may be opened only with it. */
  set->has_driver_properties = lists(found, count, "VK_KHR_driver_properties");
  free(found);
  engine->vk.GetPhysicalDeviceFeatures2(device, &set->core);
  /* The others, such as the checks of bounds, cost time. */
  all = set->core.features;
  memset(&set->core.features, 0, sizeof all);
  set->core.features.shaderFloat64 = all.shaderFloat64;
  set->core.features.shaderInt64 = all.shaderInt64;
  set->core.features.shaderInt16 = all.shaderInt16;
  set->matrices.cooperativeMatrixRobustBufferAccess = 0;
  return WBVK_OK;
}

static uint32_t smaller(uint32_t a, uint32_t b) { return a < b ? a : b; }

#define TELL(name, number) listener(context, index, name, number, NULL)
#define TELL_MEMBER(from, name) TELL(#name, (from).name)

static void describe_matrices(wbvk_engine *engine, VkPhysicalDevice device, int index, wbvk_listener listener,
                              void *context) {
  /* In the order of VkComponentTypeKHR. */
  static const char *const types[] = {"float16", "float32", "float64", "int8",   "int16", "int32",
                                      "int64",   "uint8",   "uint16",  "uint32", "uint64"};
  VkCooperativeMatrixPropertiesKHR shapes[MOST_SHAPES];
  uint32_t count = MOST_SHAPES;
  char name[96];
  memset(shapes, 0, sizeof shapes);
  for (uint32_t n = 0; n < count; ++n) shapes[n].sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR;
  if (engine->vk.GetPhysicalDeviceCooperativeMatrixPropertiesKHR(device, &count, shapes) < VK_SUCCESS) return;
  for (const VkCooperativeMatrixPropertiesKHR *shape = shapes; shape < shapes + count; ++shape) {
    const int is_known = shape->AType < sizeof types / sizeof *types && shape->CType < sizeof types / sizeof *types;
    const int is_plain = shape->AType == shape->BType && shape->CType == shape->ResultType;
    if (!is_known || !is_plain || shape->saturatingAccumulation || shape->scope != VK_SCOPE_SUBGROUP_KHR) continue;
    snprintf(name, sizeof name, "cooperativeMatrix %ux%ux%u %s %s", (unsigned)shape->MSize, (unsigned)shape->NSize,
             (unsigned)shape->KSize, types[shape->AType], types[shape->CType]);
    TELL(name, 1);
  }
}

static wbvk_status describe(wbvk_engine *engine, VkPhysicalDevice device, int index, wbvk_listener listener,
                            void *context) {
  VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  const VkPhysicalDeviceLimits *limits = &all.properties.limits;
  VkPhysicalDeviceIDProperties identity = {0};
  VkPhysicalDeviceSubgroupProperties subgroups = {0};
  VkPhysicalDeviceMaintenance3Properties allocations = {0};
  VkPhysicalDeviceDriverProperties driver = {0};
  VkPhysicalDeviceSubgroupSizeControlProperties sizes = {0};
  VkPhysicalDeviceMemoryProperties memory;
  feature_set set;
  uint64_t largest_heap = 0;
  uint32_t timestamp_bits = 0, operations;
  int controls_size;
  char name[64];

  WBVK_TRY(find_features(engine, device, &set));
  CHAIN(all, identity, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ID_PROPERTIES);
  CHAIN(all, subgroups, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES);
  CHAIN(all, allocations, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES);
  if (set.has_driver_properties) CHAIN(all, driver, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES);
  if (set.size_control.sType) CHAIN(all, sizes, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES);
  engine->vk.GetPhysicalDeviceProperties2(device, &all);
  engine->vk.GetPhysicalDeviceMemoryProperties(device, &memory);
  for (const VkMemoryHeap *heap = memory.memoryHeaps; heap < memory.memoryHeaps + memory.memoryHeapCount; ++heap)
    if (heap->flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT && heap->size > largest_heap) largest_heap = heap->size;
  compute_family(engine, device, &timestamp_bits);

  listener(context, index, "deviceName", 0, all.properties.deviceName);
  listener(context, index, "driverName", 0, driver.driverName);
  listener(context, index, "driverInfo", 0, driver.driverInfo);
  for (int n = 0; n < 16; ++n) snprintf(name + 2 * n, 3, "%02x", identity.deviceUUID[n]);
  listener(context, index, "deviceUUID", 0, name);
  TELL_MEMBER(all.properties, deviceType);
  TELL_MEMBER(all.properties, vendorID);
  TELL_MEMBER(all.properties, deviceID);
  TELL_MEMBER(all.properties, driverVersion);
  TELL_MEMBER(all.properties, apiVersion);
  TELL("memory", largest_heap);
  TELL("timestampValidBits", timestamp_bits);
  TELL_MEMBER(allocations, maxMemoryAllocationSize);
  TELL_MEMBER(*limits, maxStorageBufferRange);
  TELL("maxPerStageDescriptorStorageBuffers",
       smaller(limits->maxPerStageDescriptorStorageBuffers,
               smaller(limits->maxPerStageResources, limits->maxDescriptorSetStorageBuffers)));
  TELL_MEMBER(*limits, maxComputeSharedMemorySize);
  TELL_MEMBER(*limits, maxComputeWorkGroupInvocations);
  TELL_MEMBER(*limits, maxComputeWorkGroupCount[0]);
  TELL_MEMBER(*limits, maxComputeWorkGroupCount[1]);
  TELL_MEMBER(*limits, maxComputeWorkGroupCount[2]);
  TELL_MEMBER(*limits, maxComputeWorkGroupSize[0]);
  TELL_MEMBER(*limits, maxComputeWorkGroupSize[1]);
  TELL_MEMBER(*limits, maxComputeWorkGroupSize[2]);
  TELL_MEMBER(set.core.features, shaderFloat64);
  TELL_MEMBER(set.core.features, shaderInt64);
  TELL_MEMBER(set.core.features, shaderInt16);
  TELL_MEMBER(set.storage16, storageBuffer16BitAccess);
  TELL_MEMBER(set.storage8, storageBuffer8BitAccess);
  TELL_MEMBER(set.small_types, shaderFloat16);
  TELL_MEMBER(set.small_types, shaderInt8);
  TELL_MEMBER(set.memory_model, vulkanMemoryModel);
  TELL_MEMBER(set.dot_product, shaderIntegerDotProduct);
  TELL_MEMBER(set.matrices, cooperativeMatrix);
  if (set.matrices.cooperativeMatrix) describe_matrices(engine, device, index, listener, context);

  operations = subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT ? subgroups.supportedOperations : 0;
  TELL("subgroupVote", !!(operations & VK_SUBGROUP_FEATURE_VOTE_BIT));
  TELL("subgroupArithmetic", !!(operations & VK_SUBGROUP_FEATURE_ARITHMETIC_BIT));
  TELL("subgroupBallot", !!(operations & VK_SUBGROUP_FEATURE_BALLOT_BIT));
  TELL("subgroupShuffle", !!(operations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT));
  TELL("subgroupClustered", !!(operations & VK_SUBGROUP_FEATURE_CLUSTERED_BIT));
  TELL_MEMBER(subgroups, subgroupSize);
  snprintf(name, sizeof name, "subgroupSize %u", (unsigned)subgroups.subgroupSize);
  TELL(name, 1);
  controls_size = set.size_control.subgroupSizeControl && set.size_control.computeFullSubgroups &&
                  sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT;
  TELL("subgroupSizeControl", (uint64_t)controls_size);
  TELL("minSubgroupSize", sizes.minSubgroupSize ? sizes.minSubgroupSize : subgroups.subgroupSize);
  TELL("maxSubgroupSize", sizes.maxSubgroupSize ? sizes.maxSubgroupSize : subgroups.subgroupSize);
  TELL_MEMBER(sizes, maxComputeWorkgroupSubgroups);
  for (uint32_t size = sizes.minSubgroupSize; controls_size && size && size <= sizes.maxSubgroupSize; size *= 2) {
    snprintf(name, sizeof name, "requiredSubgroupSize %u", (unsigned)size);
    TELL(name, 1);
  }
  return WBVK_OK;
}

wbvk_status wbvk_list_devices(wbvk_engine *engine, wbvk_listener listener, void *context) {
  VkPhysicalDevice devices[MOST_DEVICES];
  int count;
  WBVK_TRY(usable_devices(engine, devices, &count));
  for (int n = 0; n < count; ++n) WBVK_TRY(describe(engine, devices[n], n, listener, context));
  return WBVK_OK;
}

typedef struct {
  const wbvk_plan *plan;
  uint64_t *numbers; /* What the device has of each need. */
} comparison;

static void note_need(void *context, int device, const char *name, uint64_t number, const char *text) {
  const comparison *found = (const comparison *)context;
  (void)device, (void)text;
  for (uint64_t n = 0; n < found->plan->header->needs; ++n)
    if (!strcmp(found->plan->needs[n].name, name)) found->numbers[n] = number;
}

static wbvk_status check_needs(wbvk_engine *engine) {
  const char *device = engine->properties.deviceName;
  const char *fix = "Build the engine on this device, or with the option portable.";
  const comparison found = {&engine->plan, (uint64_t *)calloc(engine->plan.header->needs + 1, sizeof(uint64_t))};
  wbvk_status status;
  if (!found.numbers) return wbvk_check(engine, VK_ERROR_OUT_OF_HOST_MEMORY, "the list of features");
  status = describe(engine, engine->physical, 0, note_need, (void *)&found);
  for (uint64_t n = 0; !status && n < engine->plan.header->needs; ++n) {
    const char *name = engine->plan.needs[n].name;
    const unsigned long long least = engine->plan.needs[n].least, number = found.numbers[n];
    if (number >= least) continue;
    if (!strcmp(name, "memory") || !strcmp(name, "maxMemoryAllocationSize"))
      status = wbvk_fail(engine, WBVK_CANNOT_RUN, "The engine needs %.0f MB of memory%s, and %s has %.0f MB. Build it "
                         "with a smaller batch, or in fp16.", least / 1e6, strcmp(name, "memory") ? " in one block" : "",
                         device, number / 1e6);
    else if (least == 1)
      status = wbvk_fail(engine, WBVK_CANNOT_RUN, "The engine needs %s, which %s does not have. %s", name, device,
                         strcmp(name, "shaderFloat64") ? fix : "Take the float64 tensors out of the network.");
    else
      status = wbvk_fail(engine, WBVK_CANNOT_RUN, "The engine needs a %s of %llu, and %s has %llu. %s", name, least,
                         device, number, fix);
  }
  free(found.numbers);
  return status;
}

wbvk_status wbvk_choose_device(wbvk_engine *engine, int index) {
  VkPhysicalDevice devices[MOST_DEVICES];
  int count;
  WBVK_TRY(usable_devices(engine, devices, &count));
  if (index < 0 || index >= count)
    return wbvk_fail(engine, WBVK_CANNOT_RUN, "There is no device vulkan:%d: this machine has %d.", index, count);
  engine->vk.GetPhysicalDeviceProperties(engine->physical = devices[index], &engine->properties);
  engine->family = (uint32_t)compute_family(engine, engine->physical, &engine->timestamp_bits);
  return check_needs(engine);
}

/* Whether it has a family of queues for copies alone. Only those of a discrete GPU work beside its shaders. */
static int find_copying_family(wbvk_engine *engine) {
  VkQueueFamilyProperties families[MOST_FAMILIES];
  uint32_t count = MOST_FAMILIES, *family = &engine->copying_family;
  engine->vk.GetPhysicalDeviceQueueFamilyProperties(engine->physical, &count, families);
  while (*family < count && (families[*family].queueFlags & ~VK_QUEUE_SPARSE_BINDING_BIT) != VK_QUEUE_TRANSFER_BIT) ++*family;
  return *family < count && engine->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
}

wbvk_status wbvk_create_device(wbvk_engine *engine) {
  const float priority = 1;
  const int can_copy_apart = find_copying_family(engine);
  const VkDeviceQueueCreateInfo queues[] = {
      {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, NULL, 0, engine->family, 1, &priority},
      {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, NULL, 0, engine->copying_family, 1, &priority}};
  VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1u + can_copy_apart,
                             .pQueueCreateInfos = queues};
  VkDevice device;
  feature_set set;
  WBVK_TRY(find_features(engine, engine->physical, &set));
  info.pNext = &set.core;
  info.enabledExtensionCount = set.extension_count;
  info.ppEnabledExtensionNames = set.extensions;
  WBVK_CALL(CreateDevice, engine->physical, &info, NULL, &device);
  engine->vk.GetDeviceQueue(engine->device = device, engine->family, 0, &engine->queue);
  if (can_copy_apart) engine->vk.GetDeviceQueue(device, engine->copying_family, 0, &engine->copying_queue);
  engine->has_budget = set.has_budget;
  return WBVK_OK;
}

uint64_t wbvk_memory_in_use(wbvk_engine *engine) {
  VkPhysicalDeviceMemoryProperties2 memory = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {0};
  uint64_t bytes = 0;
  if (!engine->has_budget) return 0;
  CHAIN(memory, budget, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT);
  engine->vk.GetPhysicalDeviceMemoryProperties2(engine->physical, &memory);
  for (uint32_t n = 0; n < memory.memoryProperties.memoryHeapCount; ++n)
    if (memory.memoryProperties.memoryHeaps[n].flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) bytes += budget.heapUsage[n];
  return bytes;
}
