/* The body of a MEX function over a network whose sizes vary. Each call takes them from the arrays that it is given. */
#ifndef WB_MEX_SHAPES_H
#define WB_MEX_SHAPES_H

#include "mex_gateway.h"

typedef struct {
  /* For each of MATLAB's axes of one sample: which of the network's it is, and whether its size can vary. */
  int axes[WB_MOST_AXES], varies[WB_MOST_AXES];
} wb_axes;

/* It returns 0 if all that failed was the room for the outputs, whose shapes it has then given. */
typedef int (*wb_predict_shaped)(const void *const *inputs, const int64_t *const *input_shapes, void *const *outputs,
                                 const size_t *room, int64_t *const *output_shapes);

/* From its sizes in MATLAB's order. `shape` is that of one sample, in the network's order. */
static void wb_lay_out(wb_port *port, const wb_axes *axes, int64_t *shape) {
  port->count = 1;
  for (int axis = 0; axis < port->rank; ++axis) port->count *= (size_t)(shape[axes->axes[axis]] = (int64_t)port->sizes[axis]);
  for (int axis = 0; axis < port->rank; ++axis) {
    port->steps[axis] = 1;
    for (int inner = axes->axes[axis] + 1; inner < port->rank; ++inner) port->steps[axis] *= (size_t)shape[inner];
  }
}

static void wb_call_shaped(const wb_gateway *network, const wb_axes *axes, wb_predict_shaped predict, int nlhs,
                           mxArray *plhs[], int nrhs, const mxArray *prhs[]) {
  const int count = network->inputs + network->outputs, skipped = network->batch > 0;
  const size_t batch = network->batch ? network->batch : 1;
  wb_port *ports = (wb_port *)memcpy(mxMalloc((size_t)count * sizeof *ports), network->ports, (size_t)count * sizeof *ports);
  int64_t **shapes = (int64_t **)mxMalloc((size_t)count * sizeof *shapes);
  void **arrays = (void **)mxMalloc((size_t)count * sizeof *arrays);
  size_t *room = (size_t *)mxMalloc((size_t)count * sizeof *room), samples = 1;
  int as_double = 0;
  wb_check_counts(network, nlhs, nrhs);
  for (int n = 0; n < count; ++n) *(shapes[n] = (int64_t *)mxCalloc(WB_MOST_AXES + 1, sizeof **shapes)) = (int64_t)batch;
  for (int n = 0; n < nrhs; ++n) {
    const mwSize *sizes = mxGetDimensions(prhs[n]);
    const int rank = (int)mxGetNumberOfDimensions(prhs[n]);
    /* With one sample a batch, a row is one sequence, as a column is. */
    const int is_row = ports[n].rank == 1 && rank == 2 && sizes[0] == 1 && batch == 1;
    for (int axis = 0; axis < ports[n].rank; ++axis)
      if (axes[n].varies[axis] && mxGetNumberOfElements(prhs[n])) ports[n].sizes[axis] = is_row ? (size_t)sizes[1] : axis < rank ? (size_t)sizes[axis] : 1;
    wb_lay_out(&ports[n], &axes[n], shapes[n] + skipped);
    as_double |= wb_type_of(prhs[n], &ports[n]) == WB_FLOAT64;
    samples = wb_same_samples(n ? samples : 0, wb_samples_in(prhs[n], &ports[n], skipped));
  }
  for (int n = 0; n < count; ++n) arrays[n] = mxMalloc((room[n] = batch * ports[n].count + 1) * wb_type_bytes(ports[n].type));
  for (size_t first = 0; first < samples; first += batch) {
    wb_take_batch(network, ports, prhs, first, samples, arrays);
    while (!predict((const void *const *)arrays, (const int64_t *const *)shapes, arrays + nrhs, room + nrhs, shapes + nrhs))
      for (int n = nrhs; n < count; ++n) {
        room[n] = 1;
        for (int axis = 0; axis < ports[n].rank + skipped; ++axis) room[n] *= (size_t)shapes[n][axis];
        arrays[n] = mxRealloc(arrays[n], (room[n] + 1) * wb_type_bytes(ports[n].type));
      }
    for (int n = nrhs; n < nrhs + (nlhs ? nlhs : 1); ++n) {
      const size_t before = ports[n].count;
      for (int axis = 0; axis < ports[n].rank; ++axis) ports[n].sizes[axis] = (size_t)shapes[n][skipped + axes[n].axes[axis]];
      wb_lay_out(&ports[n], &axes[n], shapes[n] + skipped);
      if ((first && ports[n].count != before) || (skipped && (size_t)shapes[n][0] != batch))
        mexErrMsgIdAndTxt("workbench:size", "The output '%s' does not have one size for each sample.", ports[n].name);
      if (!first) plhs[n - nrhs] = wb_new_output(&ports[n], samples, as_double);
      for (size_t row = 0; row < batch && first + row < samples && ports[n].count; ++row)
        wb_give(&ports[n], (char *)arrays[n] + row * ports[n].count * wb_type_bytes(ports[n].type), plhs[n - nrhs], first + row);
    }
  }
}

#endif
