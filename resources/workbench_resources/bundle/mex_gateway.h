/* The body of a MEX function over a network: it checks MATLAB's column-major arrays, puts each sample into the
   network's row-major order and type, and runs them a batch at a time. */
#ifndef WB_MEX_GATEWAY_H
#define WB_MEX_GATEWAY_H

#include <stdio.h>
#include <string.h>

#include "elements.h"
#include "mex.h"

enum { WB_MOST_AXES = 16 };

typedef struct {
  const char *name, *sizes_text;
  wb_type type;
  /* One sample's axes in MATLAB's order: their sizes, and their steps in the network's array. */
  int rank;
  size_t sizes[WB_MOST_AXES], steps[WB_MOST_AXES], count;
} wb_port;

/* How a uint8 image of height by width by channels becomes the first input. */
typedef struct {
  size_t channels;
  int is_bgr;
  float divisor, mean[3], deviation[3];
} wb_pixels;

typedef struct {
  const wb_port *ports; /* The inputs, and then the outputs. */
  int inputs, outputs;
  size_t batch; /* 0 where the network has no axis of samples. */
  const wb_pixels *pixels;
  void (*predict)(const void *const *inputs, void *const *outputs);
  /* NULL unless the size of some output depends on the data. Then, for each output, the axis that varies or -1, and the
     number of elements that `predict` has left. Such a network has no axis of samples. */
  const int *counted_axes;
  const size_t *elements;
} wb_gateway;

/* In the order of wb_type. */
static const mxClassID wb_classes[] = {mxDOUBLE_CLASS, mxSINGLE_CLASS, mxSINGLE_CLASS, mxINT64_CLASS,
                                       mxINT32_CLASS,  mxINT16_CLASS,  mxINT8_CLASS,   mxUINT64_CLASS,
                                       mxUINT32_CLASS, mxUINT16_CLASS, mxUINT8_CLASS,  mxLOGICAL_CLASS};

static wb_type wb_type_of(const mxArray *array, const wb_port *port) {
  if (!mxIsComplex(array) && !mxIsSparse(array))
    for (int type = 0; type <= WB_BOOL; ++type)
      if (wb_classes[type] == mxGetClassID(array)) return (wb_type)type;
  mexErrMsgIdAndTxt("workbench:type", "The input '%s' must be a full array of real numbers, and is a%s %s.", port->name,
                    mxIsComplex(array) ? " complex" : mxIsSparse(array) ? " sparse" : "", mxGetClassName(array));
  return WB_FLOAT64;
}

/* Samples lie along the axis after a sample's own. One sample of a vector may also be a row. */
static size_t wb_samples_in(const mxArray *array, const wb_port *port, int takes_several) {
  const mwSize *sizes = mxGetDimensions(array);
  const int rank = (int)mxGetNumberOfDimensions(array);
  const size_t count = mxGetNumberOfElements(array);
  char given[128] = "";
  int fits = count > 0 && rank <= (port->rank ? port->rank + 1 : 2) && (takes_several || count == port->count);
  for (int axis = 0; axis < port->rank; ++axis) fits &= (axis < rank ? (size_t)sizes[axis] : 1) == port->sizes[axis];
  if (port->rank == 0) fits &= sizes[0] == 1 || sizes[1] == 1;
  if (fits || (port->rank == 1 && rank == 2 && sizes[0] == 1 && count == port->count)) return count / port->count;
  for (int axis = 0; axis < rank && axis < 6; ++axis)
    snprintf(given + strlen(given), sizeof given - strlen(given), axis ? "x%lu" : "%lu", (unsigned long)sizes[axis]);
  mexErrMsgIdAndTxt("workbench:size", "The input '%s' is %s, and must be %s.", port->name, given, port->sizes_text);
  return 0;
}

/* From the place in the network's array of one element in MATLAB's order, to that of the next. */
static size_t wb_next_place(const wb_port *port, size_t *position, size_t place) {
  for (int axis = 0; axis < port->rank; ++axis) {
    if (++position[axis] < port->sizes[axis]) return place + port->steps[axis];
    place -= (port->sizes[axis] - 1) * port->steps[axis];
    position[axis] = 0;
  }
  return 0;
}

static void wb_take(const wb_port *port, const mxArray *array, size_t sample, const wb_pixels *pixels, char *into) {
  const wb_type type = wb_type_of(array, port);
  const size_t bytes = wb_type_bytes(type), plane = pixels ? port->count / pixels->channels : 0;
  const char *from = (const char *)mxGetData(array) + sample * port->count * bytes;
  size_t position[WB_MOST_AXES] = {0}, place = 0;
  for (size_t n = 0; n < port->count; ++n, place = wb_next_place(port, position, place)) {
    if (pixels && type == WB_UINT8) {
      const size_t channel = n / plane, source = pixels->is_bgr ? pixels->channels - 1 - channel : channel;
      const float level = ((const uint8_t *)from)[source * plane + n % plane];
      const float scaled = (level / pixels->divisor - pixels->mean[channel]) / pixels->deviation[channel];
      wb_write(port->type, into, place, wb_is_float(port->type) ? scaled : level);
    } else if (type == port->type) {
      memcpy(into + place * bytes, from + n * bytes, bytes);
    } else if (wb_holds(port->type, wb_read(type, from, n))) {
      wb_write(port->type, into, place, wb_read(type, from, n));
    } else {
      mexErrMsgIdAndTxt("workbench:value", "The input '%s' takes whole numbers of a type that cannot hold %g.",
                        port->name, wb_read(type, from, n));
    }
  }
}

static void wb_give(const wb_port *port, const char *from, mxArray *array, size_t sample) {
  const wb_type type = wb_type_of(array, port);
  const size_t bytes = wb_type_bytes(type);
  char *into = (char *)mxGetData(array) + sample * port->count * bytes;
  size_t position[WB_MOST_AXES] = {0}, place = 0;
  for (size_t n = 0; n < port->count; ++n, place = wb_next_place(port, position, place)) {
    if (type == port->type) memcpy(into + n * bytes, from + place * bytes, bytes);
    else wb_write(type, into, n, wb_read(port->type, from, place));
  }
}

static mxArray *wb_new_output(const wb_port *port, size_t samples, int as_double) {
  const int rank = port->rank ? port->rank : 1;
  mwSize sizes[WB_MOST_AXES + 1] = {1};
  for (int axis = 0; axis < port->rank; ++axis) sizes[axis] = (mwSize)port->sizes[axis];
  sizes[rank] = (mwSize)samples;
  if (port->type == WB_BOOL) return mxCreateLogicalArray(rank + 1, sizes);
  return mxCreateNumericArray(rank + 1, sizes, as_double && wb_is_float(port->type) ? mxDOUBLE_CLASS : wb_classes[port->type], mxREAL);
}

/* An output as it is after a run. Its axes are in the network's order. */
static wb_port wb_as_found(wb_port port, int axis, size_t elements) {
  port.sizes[axis] = elements / (port.count / port.sizes[axis]);
  port.count = elements;
  while (axis--) port.steps[axis] = port.steps[axis + 1] * port.sizes[axis + 1];
  return port;
}

static void wb_check_counts(const wb_gateway *network, int nlhs, int nrhs) {
  if (nrhs != network->inputs || nlhs > network->outputs)
    mexErrMsgIdAndTxt("workbench:arguments", "The network takes %d input(s) and gives %d output(s).", network->inputs,
                      network->outputs);
}

/* `before` is the number of samples in the inputs before this one, or 0. */
static size_t wb_same_samples(size_t before, size_t samples) {
  if (before && samples != before)
    mexErrMsgIdAndTxt("workbench:size", "The inputs hold different numbers of samples: %lu and %lu.", (unsigned long)before,
                      (unsigned long)samples);
  return samples;
}

/* A short last batch repeats its last sample. */
static void wb_take_batch(const wb_gateway *network, const wb_port *inputs, const mxArray *prhs[], size_t first,
                          size_t samples, void **arrays) {
  for (size_t row = 0; row < (network->batch ? network->batch : 1); ++row)
    for (int n = 0; n < network->inputs; ++n)
      wb_take(&inputs[n], prhs[n], first + row < samples ? first + row : samples - 1, network->pixels,
              (char *)arrays[n] + row * inputs[n].count * wb_type_bytes(inputs[n].type));
}

/* What mxMalloc gives is freed after an error too. */
static inline void wb_call(const wb_gateway *network, int nlhs, mxArray *plhs[], int nrhs, const mxArray *prhs[]) {
  const wb_port *inputs = network->ports, *outputs = inputs + network->inputs;
  const size_t batch = network->batch ? network->batch : 1;
  const int wanted = nlhs ? nlhs : 1, ports = network->inputs + network->outputs;
  void **arrays = (void **)mxMalloc((size_t)ports * sizeof *arrays);
  size_t samples = 1;
  int as_double = 0;
  wb_check_counts(network, nlhs, nrhs);
  for (int n = 0; n < nrhs; ++n) {
    as_double |= wb_type_of(prhs[n], &inputs[n]) == WB_FLOAT64;
    samples = wb_same_samples(n ? samples : 0, wb_samples_in(prhs[n], &inputs[n], network->batch > 0));
  }
  for (int n = 0; n < ports; ++n) arrays[n] = mxMalloc(batch * inputs[n].count * wb_type_bytes(inputs[n].type));

  for (size_t first = 0; first < samples; first += batch) {
    wb_take_batch(network, inputs, prhs, first, samples, arrays);
    network->predict((const void *const *)arrays, arrays + nrhs);
    for (int n = 0; n < wanted; ++n) {
      const int axis = network->counted_axes ? network->counted_axes[n] : -1;
      const wb_port port = axis < 0 ? outputs[n] : wb_as_found(outputs[n], axis, network->elements[n]);
      if (!first) plhs[n] = wb_new_output(&port, samples, as_double);
      for (size_t row = 0; row < batch && first + row < samples && port.count; ++row)
        wb_give(&port, (char *)arrays[nrhs + n] + row * port.count * wb_type_bytes(port.type), plhs[n], first + row);
    }
  }
  for (int n = 0; n < ports; ++n) mxFree(arrays[n]);
  mxFree(arrays);
}

#endif
