/* Timing whole runs and single steps. */
#include "engine.h"

wbvk_status wbvk_time_runs(wbvk_engine *engine, const void *const *inputs, void *const *outputs, uint32_t runs,
                           double *milliseconds) {
  while (runs--) {
    const double start = wbvk_seconds();
    WBVK_TRY(wbvk_run(engine, inputs, outputs));
    *milliseconds++ = (wbvk_seconds() - start) * 1e3;
  }
  return WBVK_OK;
}

static void stamp(wbvk_engine *engine, uint32_t number) {
  if (engine->timestamps)
    engine->vk.CmdWriteTimestamp(engine->scratch, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, engine->timestamps, number);
}

/* Starts the scratch commands with timestamp 0, and with room for `more`. */
static wbvk_status begin_timing(wbvk_engine *engine, uint32_t more) {
  const VkQueryPoolCreateInfo pool = {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO, NULL, 0, VK_QUERY_TYPE_TIMESTAMP,
                                      (uint32_t)engine->plan.header->steps + 2, 0};
  WBVK_TRY(wbvk_begin(engine, engine->scratch));
  if (engine->timestamp_bits && !engine->timestamps)
    WBVK_CALL(CreateQueryPool, engine->device, &pool, NULL, &engine->timestamps);
  if (engine->timestamps) engine->vk.CmdResetQueryPool(engine->scratch, engine->timestamps, 0, more + 1);
  stamp(engine, 0);
  wbvk_barrier(engine, engine->scratch, WBVK_SHADERS | WBVK_COPIES, WBVK_SHADERS);
  return WBVK_OK;
}

/* From one timestamp to the next. */
static wbvk_status elapsed(wbvk_engine *engine, uint32_t number, double *milliseconds) {
  uint64_t ticks[2];
  WBVK_CALL(GetQueryPoolResults, engine->device, engine->timestamps, number, 2, sizeof ticks, ticks, sizeof *ticks,
            VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
  *milliseconds = (double)((ticks[1] - ticks[0]) & UINT64_MAX >> (64 - engine->timestamp_bits)) *
                  engine->properties.limits.timestampPeriod * 1e-6;
  return WBVK_OK;
}

wbvk_status wbvk_time_steps(wbvk_engine *engine, uint32_t first, uint32_t end, uint32_t repeats, uint32_t runs,
                            double *milliseconds) {
  WBVK_TRY(begin_timing(engine, 1));
  for (uint32_t n = 0; n < repeats; ++n) {
    if (n) wbvk_barrier(engine, engine->scratch, WBVK_SHADERS, WBVK_SHADERS);
    WBVK_TRY(wbvk_record_steps(engine, engine->scratch, first, end));
  }
  stamp(engine, 1);
  WBVK_TRY(wbvk_end_scratch(engine));
  for (; runs--; *milliseconds++ /= repeats) {
    const double start = wbvk_seconds();
    WBVK_TRY(wbvk_run_scratch(engine));
    *milliseconds = (wbvk_seconds() - start) * 1e3;
    if (engine->timestamps) WBVK_TRY(elapsed(engine, 0, milliseconds));
  }
  return WBVK_OK;
}

wbvk_status wbvk_profile(wbvk_engine *engine, uint32_t runs, double *milliseconds) {
  const uint32_t steps = (uint32_t)engine->plan.header->steps;
  if (engine->timestamp_bits) {
    WBVK_TRY(begin_timing(engine, steps));
    for (uint32_t n = 0; n < steps; ++n) {
      WBVK_TRY(wbvk_record_steps(engine, engine->scratch, n, n + 1));
      wbvk_barrier(engine, engine->scratch, WBVK_SHADERS, WBVK_SHADERS);
      stamp(engine, n + 1);
    }
    WBVK_TRY(wbvk_end_scratch(engine));
  }
  while (runs--) {
    if (engine->timestamp_bits) WBVK_TRY(wbvk_run_scratch(engine));
    for (uint32_t n = 0; n < steps; ++n, ++milliseconds)
      WBVK_TRY(engine->timestamp_bits ? elapsed(engine, n, milliseconds)
                                      : wbvk_time_steps(engine, n, n + 1, 1, 1, milliseconds));
  }
  return WBVK_OK;
}
