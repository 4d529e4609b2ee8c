/* Times a network from C, so that Python's own time is not counted. engine.py calls it. */
#include "timing.h"

typedef int (*wb_run_steps)(void *arena, const void *const *inputs, void *const *outputs, int first, int end);

/* Writes, `count` times, the mean milliseconds of `repeats` runs of the steps from `first` up to `end`. */
void wb_time(wb_run_steps run, void *arena, const void *const *inputs, void *const *outputs, int first, int end,
             int repeats, int count, double *milliseconds) {
  for (int n = 0; n < count; ++n) {
    const double start = wb_seconds();
    for (int repeat = 0; repeat < repeats; ++repeat) run(arena, inputs, outputs, first, end);
    milliseconds[n] = (wb_seconds() - start) * 1e3 / repeats;
  }
}
