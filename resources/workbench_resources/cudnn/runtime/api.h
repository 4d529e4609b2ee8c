// What the generated C functions call. None of these throws; a failure sets `last_error`.
#pragma once

#include "description.h"

namespace wb {

// The generated header gives the same values to its callers.
enum Status { kOk, kBadArgument, kBadWeights, kNoDevice, kOutOfMemory, kFailed, kBadIndex, kBadSize, kCacheFull };

struct Options {
  const char* weights_path;
  const char* tuning_path;
  int device;
  bool autotune;
  void (*report)(void* context, const char* message, int done, int total);
  void* report_context;
};

struct Engine;

Status create(const Network& network, const Options& options, Engine** engine) noexcept;
void destroy(Engine* engine) noexcept;
Status select_batch(Engine* engine, int size) noexcept;
Status set_shapes(Engine* engine, const std::int64_t* const* input_shapes) noexcept;
Status output_shape(Engine* engine, int index, std::int64_t* shape) noexcept;
size_t cached_positions(const Engine* engine) noexcept;
void* input(Engine* engine, int index) noexcept;
void* output(Engine* engine, int index) noexcept;
Status run(Engine* engine, cudaStream_t stream) noexcept;
Status finish(Engine* engine, cudaStream_t stream) noexcept;
Status run_host(Engine* engine, const void* const* inputs, void* const* outputs) noexcept;
Status run_batches(Engine* engine, size_t count, const void* const* inputs, void* const* outputs) noexcept;
// Writes zeros into the arena, and waits for that. Each span is an offset and the bytes of one row of the batch.
Status clear(Engine* engine, const List<Port>& spans, int first_row, int rows, int most_rows) noexcept;
Status time(Engine* engine, int runs, float* milliseconds) noexcept;
Status profile(Engine* engine, const char** text) noexcept;
Status memory(const Engine* engine, size_t* weights, size_t* tensors, size_t* workspace) noexcept;
const char* tuning(const Engine* engine) noexcept;
const char* device_name(const Engine* engine) noexcept;
const char* last_error() noexcept;

}  // namespace wb
