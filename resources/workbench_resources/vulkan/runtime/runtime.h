/* Runs a network's compute shaders on a Vulkan device. It needs C99, and finds the Vulkan loader when it is called.

   No function aborts or prints. One thread at a time may use an engine, except as `wbvk_create_pipeline` says. */
#ifndef WBVK_RUNTIME_H
#define WBVK_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

/* Only the library that Python loads exports these functions, so one program can hold the engines of several bundles. */
#if defined(WBVK_EXPORTS) && defined(_WIN32)
#define WBVK_API __declspec(dllexport)
#elif defined(WBVK_EXPORTS) || defined(_WIN32) || !defined(__GNUC__)
#define WBVK_API
#else
#define WBVK_API __attribute__((visibility("hidden")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
  WBVK_OK = 0,
  WBVK_FAILED = 1,
  WBVK_BAD_FILES = 2,
  WBVK_CANNOT_RUN = 3, /* The machine lacks the loader, a driver, the device, a feature or the memory. */
  WBVK_BAD_INDEX = 4   /* An input holds an index that is out of range. */
} wbvk_status;

typedef struct wbvk_engine wbvk_engine;

/* Is told one thing about a device, under Vulkan's name for it. `text` is NULL where it is a number. */
typedef void (*wbvk_listener)(void *context, int device, const char *name, uint64_t number, const char *text);

/* NULL if there is no memory. Close it whatever else fails. */
WBVK_API wbvk_engine *wbvk_new(void);
WBVK_API void wbvk_close(wbvk_engine *engine);
/* Why the last call that failed did so. */
WBVK_API const char *wbvk_error(const wbvk_engine *engine);

/* The devices that have Vulkan 1.1, numbered with discrete GPUs first and software drivers last. */
WBVK_API wbvk_status wbvk_list_devices(wbvk_engine *engine, wbvk_listener listener, void *context);
/* Reads the contents of plan.bin, and checks that the device has all that its shaders need. Call it once. */
WBVK_API wbvk_status wbvk_choose(wbvk_engine *engine, const void *plan, size_t size, int device);
/* Then sets the memory aside, and copies the contents of weights.bin to the device. */
WBVK_API wbvk_status wbvk_load(wbvk_engine *engine, const void *weights, size_t size);
/* Then has the driver compile what is not compiled yet, and records the command buffer. */
WBVK_API wbvk_status wbvk_record(wbvk_engine *engine);
/* Runs one batch from host memory to host memory, and waits for it. */
WBVK_API wbvk_status wbvk_run(wbvk_engine *engine, const void *const *inputs, void *const *outputs);
/* Runs `count` batches that follow one another in each array, and copies one while it computes another. The first call
   sets memory aside for the inputs and outputs of two. It stops at the first batch that fails. */
WBVK_API wbvk_status wbvk_run_batches(wbvk_engine *engine, size_t count, const void *const *inputs, void *const *outputs);

/* Before `wbvk_record`, threads may compile different pipelines side by side. It gives a VkResult. */
WBVK_API int wbvk_create_pipeline(wbvk_engine *engine, uint32_t pipeline);
/* The milliseconds of each of `runs` calls of `wbvk_run`. */
WBVK_API wbvk_status wbvk_time_runs(wbvk_engine *engine, const void *const *inputs, void *const *outputs, uint32_t runs,
                                    double *milliseconds);
/* For each of `runs` submissions of the steps from `first` up to `end`, `repeats` times over, the milliseconds of one
   repeat. It uses the device's clock if there is one. */
WBVK_API wbvk_status wbvk_time_steps(wbvk_engine *engine, uint32_t first, uint32_t end, uint32_t repeats, uint32_t runs,
                                     double *milliseconds);
/* The milliseconds of every step in each of `runs` runs, in which no step overlaps another. */
WBVK_API wbvk_status wbvk_profile(wbvk_engine *engine, uint32_t runs, double *milliseconds);
/* The bytes that the driver counts against this process on the engine's device, or 0 if it does not say. */
WBVK_API uint64_t wbvk_memory_in_use(wbvk_engine *engine);
/* Copy to and from the arena. */
WBVK_API wbvk_status wbvk_write(wbvk_engine *engine, uint64_t offset, const void *data, size_t size);
WBVK_API wbvk_status wbvk_read(wbvk_engine *engine, uint64_t offset, void *data, size_t size);

#ifdef __cplusplus
}
#endif

#endif
