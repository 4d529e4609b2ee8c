/* What the runtime's files share. */
#ifndef WBVK_ENGINE_H
#define WBVK_ENGINE_H

#include "runtime.h"
#include "vulkan_api.h"

#if defined(__GNUC__) && !defined(_WIN32)
#pragma GCC visibility push(hidden)
#endif

/* plan.bin is a `wbvk_header`, its tables in that order, and then the data that they point into. It is little-endian. */
typedef struct { uint64_t offset, size; } wbvk_span;
typedef struct { uint64_t sum, sum_of_sums; } wbvk_checksum;
typedef struct {
  char magic[8];
  wbvk_checksum checksum; /* Of all that follows it. */
  wbvk_checksum weights_checksum;
  uint64_t weights_file_bytes, weights_start, arena_bytes;
  /* Where there are faults, one more output follows the network's: 0, or the number of the fault. */
  uint64_t needs, inputs, outputs, faults, pipelines, steps, bindings;
} wbvk_header;
/* The device has to report this name, with this number or more. */
typedef struct { char name[56]; uint64_t least; } wbvk_need;
typedef struct { wbvk_span code, constants; uint64_t bindings, subgroup_size; } wbvk_pipeline;
typedef struct { uint64_t pipeline, first_binding, workgroups[3], waits; wbvk_span parameters; } wbvk_step;
typedef struct { uint64_t is_weight; wbvk_span place; } wbvk_binding;

typedef struct {
  wbvk_header *header;
  const wbvk_need *needs;
  const wbvk_span *inputs, *outputs, *faults;
  const wbvk_pipeline *pipelines;
  const wbvk_step *steps;
  const wbvk_binding *bindings;
  const char *data;
} wbvk_plan;

typedef struct {
  VkBuffer buffer;
  VkDeviceMemory memory;
  uint64_t size;
  char *mapped;
} wbvk_buffer;

typedef struct {
  VkDescriptorSetLayout set_layout;
  VkPipelineLayout layout;
  VkPipeline pipeline;
} wbvk_compiled;

/* Part of a large input or output, with the commands that copy it to or from the device. */
typedef struct {
  uint64_t port, start, size;
  char *staged;
  VkCommandBuffer commands;
  VkFence fence;
} wbvk_piece;

/* The inputs and then the outputs of one of two batches that are under way at once. */
typedef struct {
  wbvk_buffer host, twin;
  VkCommandBuffer upload, compute, download;
  VkFence computed;
  int is_ready;
} wbvk_slot;

struct wbvk_engine {
  char error[1024];
  struct {
#define WBVK_MEMBER(result, name, parameters) result(VKAPI_PTR *name) parameters;
    WBVK_LOADER_FUNCTIONS(WBVK_MEMBER)
    WBVK_INSTANCE_FUNCTIONS(WBVK_MEMBER)
  } vk;
  VkInstance instance;
  VkPhysicalDevice physical;
  VkPhysicalDeviceProperties properties;
  uint32_t family, timestamp_bits;
  VkDevice device;
  VkQueue queue;
  /* A queue for copies alone, where a discrete GPU has one. */
  uint32_t copying_family;
  VkQueue copying_queue;
  int is_lost, has_budget, keeps_instance;

  wbvk_plan plan;
  /* The staging buffer is in host memory, and holds the inputs and then the outputs. */
  wbvk_buffer arena, weights, staging;
  wbvk_compiled *compiled;
  VkDescriptorPool descriptors;
  VkDescriptorSet *sets;
  VkCommandPool commands, copying_commands;
  /* The one that every run submits, and one for uploads and measurements. */
  VkCommandBuffer whole, scratch;
  wbvk_piece *pieces;
  size_t piece_count;
  wbvk_slot slots[2];
  int is_recorded;
  VkFence fence;
  VkQueryPool timestamps;
  void *workers;
};

#define WBVK_TRY(call) do { const wbvk_status failure = (call); if (failure) return failure; } while (0)
/* Calls a function of Vulkan, and returns from the caller if it fails. */
#define WBVK_CALL(name, ...) WBVK_TRY(wbvk_check(engine, engine->vk.name(__VA_ARGS__), "vk" #name))

/* The stages that a barrier stands between. */
enum {
  WBVK_SHADERS = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
  WBVK_COPIES = VK_PIPELINE_STAGE_TRANSFER_BIT,
  WBVK_HOST = VK_PIPELINE_STAGE_HOST_BIT
};

static inline uint64_t wbvk_port_count(const wbvk_header *header) {
  return header->inputs + header->outputs + !!header->faults;
}
/* The room that a port takes in the staging buffer. */
static inline uint64_t wbvk_staged_size(wbvk_span port) { return (port.size + 255) / 256 * 256; }

/* plan.c */
wbvk_status wbvk_check_weights(wbvk_engine *engine, const void *weights, size_t size);

/* buffers.c */
typedef enum { WBVK_ON_DEVICE, WBVK_ON_HOST, WBVK_FOR_BOTH_QUEUES } wbvk_place;
wbvk_status wbvk_create_buffer(wbvk_engine *engine, wbvk_buffer *buffer, uint64_t size, wbvk_place place);
void wbvk_destroy_buffer(wbvk_engine *engine, const wbvk_buffer *buffer);
/* Copies `given` into the buffer, or else the buffer into `wanted`. */
wbvk_status wbvk_transfer(wbvk_engine *engine, const wbvk_buffer *buffer, uint64_t offset, const char *given, char *wanted,
                          size_t size);

/* commands.c */
void wbvk_barrier(wbvk_engine *engine, VkCommandBuffer commands, uint32_t before, uint32_t after);
wbvk_status wbvk_begin(wbvk_engine *engine, VkCommandBuffer commands);
wbvk_status wbvk_submit(wbvk_engine *engine, VkCommandBuffer commands, VkFence fence);
wbvk_status wbvk_submit_to(wbvk_engine *engine, VkQueue queue, VkCommandBuffer commands, VkFence fence);
wbvk_status wbvk_wait_for(wbvk_engine *engine, VkFence fence);
wbvk_status wbvk_end_scratch(wbvk_engine *engine);
wbvk_status wbvk_run_scratch(wbvk_engine *engine);

/* pipelines.c */
wbvk_status wbvk_bind_steps(wbvk_engine *engine);
wbvk_status wbvk_record_steps(wbvk_engine *engine, VkCommandBuffer commands, uint32_t first, uint32_t end);

/* run.c */
/* Between a place in the arena and `staged` bytes into `buffer`. */
void wbvk_record_copy(wbvk_engine *engine, VkCommandBuffer commands, VkBuffer buffer, int is_input, uint64_t staged,
                      wbvk_span place);
/* All the steps, after the copies of the inputs and before those of the outputs. */
wbvk_status wbvk_record_network(wbvk_engine *engine, VkCommandBuffer commands);
void wbvk_copy_on_host(wbvk_engine *engine, char *to, const char *from, uint64_t size);
/* `staged` is where the port after the network's outputs lies. */
wbvk_status wbvk_check_fault(wbvk_engine *engine, const char *staged);

/* overlap.c */
void wbvk_destroy_slot(wbvk_engine *engine, wbvk_slot *slot);

/* device.c */
wbvk_status wbvk_fail(wbvk_engine *engine, wbvk_status status, const char *format, ...);
wbvk_status wbvk_check(wbvk_engine *engine, VkResult result, const char *function);
wbvk_status wbvk_choose_device(wbvk_engine *engine, int index);
wbvk_status wbvk_create_device(wbvk_engine *engine);
double wbvk_seconds(void);

#if defined(__GNUC__) && !defined(_WIN32)
#pragma GCC visibility pop
#endif

#endif
