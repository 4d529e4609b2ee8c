#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <fstream>

#include "api.h"
#include "core/overlap.h"
#include "core/shapes.h"
#include "core/sized_runs.h"
#include "tuning/tuner.h"

namespace wb {
namespace {

thread_local char error_text[1024];

template <class Work>
Status guarded(const Work& work) noexcept {
  const auto fail = [](Status status, const char* message) {
    std::snprintf(error_text, sizeof error_text, "%s", message);
    return status;
  };
  try {
    work();
    return kOk;
  } catch (const Error& error) {
    return fail(error.status, error.what());
  } catch (const std::bad_alloc&) {
    return fail(kOutOfMemory, "The host is out of memory.");
  } catch (const std::exception& error) {
    return fail(kFailed, error.what());
  }
}

void require(bool condition, const char* message) {
  if (!condition) throw Error(kBadArgument, message);
}

std::vector<char> read_weights(const Network& network, const char* path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw Error(kBadWeights, std::string("Cannot open the weights file ") + path + ".");
  std::string header(std::strlen(network.weights_header), '\0');
  std::vector<char> weights(network.weights_size);
  if (!file.read(header.data(), header.size()) || header != network.weights_header) {
    throw Error(kBadWeights,
                std::string(path) + " is not the weights file that was generated with this engine.");
  }
  if (!file.read(weights.data(), weights.size()) || file.peek() != EOF) {
    throw Error(kBadWeights,
                std::string("The weights file ") + path + " has the wrong length. Copy it again.");
  }
  return weights;
}

void check_device(const Network& network, int device) {
  int count = 0, major = 0;
  check(cudaGetDeviceCount(&count), "count the GPUs");
  if (device < 0 || device >= count) {
    throw Error(kNoDevice, "There is no GPU " + std::to_string(device) + ": this machine has " +
                               std::to_string(count) + ".");
  }
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device),
        "read the GPU's properties");
  for (const Batch& batch : network.batches) {
    for (const Step& step : batch.steps) {
      if (!step.operation || major >= 8) continue;
      const Arithmetic arithmetic = step.operation->arithmetic;
      if (arithmetic == Arithmetic::tf32 || arithmetic == Arithmetic::bf16) {
        throw Error(kNoDevice, "This engine is in " + name_of(arithmetic) +
                                   ", which needs a GPU of compute capability 8.0 or later.");
      }
    }
  }
}

}  // namespace

struct Engine {
  Engine(const Network& network, const Options& options, const std::vector<char>& host_weights)
      : network(network),
        device(options.device),
        arena(allocate(network.arena_size, "the tensors")),
        weights(allocate(network.weights_size, "the weights")),
        context(device, {arena.get(), weights.get()}, network.families) {
    const cudaStream_t stream = context.stream();
    check(cudaMemcpyAsync(weights.get(), host_weights.data(), host_weights.size(), cudaMemcpyHostToDevice,
                          stream),
          "upload the weights");
    check(cudaStreamSynchronize(stream), "upload the weights");
    choices = choose_plans(network, options, context);
    tuning = tuning_text(choices, context);
    check(cudaMemsetAsync(arena.get(), 0, network.arena_size, stream), "clear the tensors");
    if (network.ranges) {
      sized = std::make_unique<SizedRuns>(network, choices, options.autotune, context);
    } else {
      for (const Batch& each : network.batches) graphs.push_back(record(each, choices, context));
    }
    // Recording has run the network once, which must not count as a step of its state.
    check(cudaMemsetAsync(arena.get(), 0, network.arena_size, stream), "clear the tensors");
    check(cudaStreamSynchronize(stream), "run the network");
  }

  const Batch& batch() const { return sized ? *sized->selected().batch : network.batches.items[selected]; }
  const Graph& graph() const { return sized ? sized->selected().graph : graphs[selected]; }

  bool has_cache() const { return network.ranges && network.ranges->cache; }

  void launch(cudaStream_t stream) {
    if (has_cache()) {
      // A new length may run kernels on the engine's own stream.
      check(cudaStreamSynchronize(stream), "run the network");
      sized->begin_step();
    }
    check(cudaGraphLaunch(graph().get(), stream), "launch the network");
    if (has_cache()) sized->count_step();
  }

  void* address(const List<Port>& ports, int index) const {
    return index >= 0 && index < ports.count ? arena.get() + ports.items[index].offset : nullptr;
  }

  // Waits for a run. A network that computes no index has no status to copy.
  void finish(cudaStream_t stream) const {
    std::int64_t failed = 0;
    if (batch().status != kNone) {
      check(cudaMemcpyAsync(&failed, arena.get() + batch().status, sizeof failed, cudaMemcpyDeviceToHost,
                            stream),
            "copy the status");
    }
    check(cudaStreamSynchronize(stream), "run the network");
    if (failed && has_cache()) sized->take_back_step();
    check_status(failed);
  }

  void check_status(std::int64_t failed) const {
    if (failed > 0 && failed <= batch().index_faults.count) {
      throw Error(kBadIndex, batch().index_faults.items[failed - 1]);
    }
  }

  const Network& network;
  const int device;
  const DeviceMemory arena, weights;
  Context context;
  Choices choices;
  std::string tuning, profile;
  std::vector<Graph> graphs;  // One for each batch size.
  int selected = 0;
  std::unique_ptr<SizedRuns> sized;  // In place of those, for a network with ranges.
  std::unique_ptr<Overlap> overlap;  // Made when it is first needed.
};

Status create(const Network& network, const Options& options, Engine** engine) noexcept {
  return guarded([&] {
    require(engine, "There is no place to put the engine.");
    *engine = nullptr;
    require(options.weights_path, "The options must give the path of the weights file.");
    const std::vector<char> weights = read_weights(network, options.weights_path);
    check_device(network, options.device);
    const DeviceScope scope(options.device);
    *engine = new Engine(network, options, weights);
  });
}

void destroy(Engine* engine) noexcept {
  if (!engine) return;
  guarded([&] {
    std::unique_ptr<Engine> owner(engine);
    const DeviceScope scope(engine->device);
    owner.reset();
  });
}

Status select_batch(Engine* engine, int size) noexcept {
  return guarded([&] {
    require(engine, "The engine is null.");
    std::string sizes;
    for (const Batch& batch : engine->network.batches) {
      if (batch.size == size) {
        engine->selected = static_cast<int>(&batch - engine->network.batches.begin());
        return;
      }
      sizes += (sizes.empty() ? "" : ", ") + std::to_string(batch.size);
    }
    throw Error(kBadArgument,
                "The engine has no batch size " + std::to_string(size) + ". It was built for " + sizes + ".");
  });
}

Status set_shapes(Engine* engine, const std::int64_t* const* input_shapes) noexcept {
  return guarded([&] {
    require(engine, "The engine is null.");
    const DeviceScope scope(engine->device);
    engine->overlap.reset();
    engine->sized->select(input_shapes);
  });
}

Status output_shape(Engine* engine, int index, std::int64_t* shape) noexcept {
  return guarded([&] {
    require(engine && index >= 0 && index < engine->batch().outputs.count, "There is no such engine or output.");
    engine->network.ranges->output_shape(engine->sized->selected().sizes.data(), index, shape);
  });
}

size_t cached_positions(const Engine* engine) noexcept { return engine ? engine->sized->cached_positions() : 0; }

void* input(Engine* engine, int index) noexcept {
  return engine ? engine->address(engine->network.batches.begin()->inputs, index) : nullptr;
}

void* output(Engine* engine, int index) noexcept {
  return engine ? engine->address(engine->network.batches.begin()->outputs, index) : nullptr;
}

Status run(Engine* engine, cudaStream_t stream) noexcept {
  return guarded([&] {
    require(engine, "The engine is null.");
    const DeviceScope scope(engine->device);
    engine->launch(stream);
  });
}

Status finish(Engine* engine, cudaStream_t stream) noexcept {
  return guarded([&] {
    require(engine, "The engine is null.");
    const DeviceScope scope(engine->device);
    engine->finish(stream);
  });
}

Status run_host(Engine* engine, const void* const* inputs, void* const* outputs) noexcept {
  return guarded([&] {
    require(engine && inputs && outputs, "The engine or a list of arrays is null.");
    const Batch& batch = engine->batch();
    require(std::count(inputs, inputs + batch.inputs.count, nullptr) == 0, "An input array is null.");
    require(std::count(outputs, outputs + batch.outputs.count, nullptr) == 0, "An output array is null.");
    const DeviceScope scope(engine->device);
    const cudaStream_t stream = engine->context.stream();
    for (int i = 0; i < batch.inputs.count; ++i) {
      check(
          cudaMemcpyAsync(input(engine, i), inputs[i], batch.inputs.items[i].size, cudaMemcpyDefault, stream),
          "copy an input");
    }
    engine->launch(stream);
    const List<Port>& results = engine->batch().outputs;  // A cache's length may have selected another.
    for (int i = 0; i < results.count; ++i) {
      check(cudaMemcpyAsync(outputs[i], output(engine, i), results.items[i].size, cudaMemcpyDefault, stream),
            "copy an output");
    }
    engine->finish(stream);
  });
}

Status run_batches(Engine* engine, size_t count, const void* const* inputs, void* const* outputs) noexcept {
  if (count == 1) return run_host(engine, inputs, outputs);
  return guarded([&] {
    require(engine && inputs && outputs, "The engine or a list of arrays is null.");
    const Batch& batch = engine->batch();
    require(std::count(inputs, inputs + batch.inputs.count, nullptr) == 0, "An input array is null.");
    require(std::count(outputs, outputs + batch.outputs.count, nullptr) == 0, "An output array is null.");
    require(!engine->has_cache(), "An engine with a cache runs one step in each call.");
    const DeviceScope scope(engine->device);
    std::unique_ptr<Overlap>& overlap = engine->overlap;
    if (!overlap || !overlap->is_of(batch)) {
      overlap.reset();
      overlap = std::make_unique<Overlap>(batch, engine->graph(), engine->arena.get(), engine->context.stream());
    }
    engine->check_status(overlap->run(count, inputs, outputs));
  });
}

Status clear(Engine* engine, const List<Port>& spans, int first_row, int rows, int most_rows) noexcept {
  return guarded([&] {
    require(engine, "The engine is null.");
    require(first_row >= 0 && first_row <= most_rows - rows, "The engine cannot reset that stream alone.");
    const DeviceScope scope(engine->device);
    const cudaStream_t stream = engine->context.stream();
    for (const Port& span : spans) {
      check(cudaMemsetAsync(engine->arena.get() + span.offset + first_row * span.size, 0, rows * span.size, stream),
            "clear the state");
    }
    check(cudaStreamSynchronize(stream), "clear the state");
    if (engine->has_cache()) engine->sized->clear_cache();
  });
}

Status time(Engine* engine, int runs, float* milliseconds) noexcept {
  return guarded([&] {
    require(engine && runs >= 0 && (milliseconds || runs == 0),
            "Timing needs an engine, and room for each run's time.");
    const DeviceScope scope(engine->device);
    const std::vector<float> times = time_graph(engine->graph(), engine->context.stream(), runs);
    std::copy(times.begin(), times.end(), milliseconds);
  });
}

Status profile(Engine* engine, const char** text) noexcept {
  return guarded([&] {
    require(engine && text, "Profiling needs an engine, and a place to put its text.");
    const DeviceScope scope(engine->device);
    const Choices& choices = engine->sized ? engine->sized->selected().choices : engine->choices;
    engine->profile = profile_text(engine->batch().steps, choices, engine->context);
    *text = engine->profile.c_str();
  });
}

Status memory(const Engine* engine, size_t* weights, size_t* tensors, size_t* workspace) noexcept {
  return guarded([&] {
    require(engine && weights && tensors && workspace, "The engine or a place for a size is null.");
    *weights = footprint(engine->network.weights_size);
    *tensors = footprint(engine->network.arena_size);
    *workspace = footprint(engine->context.workspace_size()) + engine->context.own_size();
    for (const auto& [shape, choice] : engine->choices) *workspace += choice.plan->own_size();
  });
}

const char* tuning(const Engine* engine) noexcept { return engine ? engine->tuning.c_str() : ""; }

const char* device_name(const Engine* engine) noexcept { return engine ? engine->context.device.name : ""; }

const char* last_error() noexcept { return error_text; }

}  // namespace wb
