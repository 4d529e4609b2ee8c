/* Checking a network against the NumPy files in the folder `vectors`, which each hold one tensor for every case. */
#ifndef WB_VECTORS_H
#define WB_VECTORS_H

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  const char *name, *dtype;
  size_t element_bytes, count;
} wb_tensor;

static void wb_stop(const char *problem, const char *detail) {
  fprintf(stderr, "%s %s\n", problem, detail);
  exit(1);
}

static void *wb_allocate(size_t bytes) {
  void *memory = malloc(bytes);
  if (!memory) wb_stop("Out of", "memory.");
  return memory;
}

static char *wb_read_cases(const char *side, int number, size_t bytes, size_t *cases) {
  char path[64], *elements;
  unsigned char start[10];
  long first, length;
  FILE *file;
  snprintf(path, sizeof path, "vectors/%s_%d.npy", side, number);
  if (!(file = fopen(path, "rb"))) wb_stop("Cannot open", path);
  if (fread(start, sizeof start, 1, file) != 1 || memcmp(start, "\x93NUMPY\x01", 7)) wb_stop("Cannot read", path);
  first = (long)sizeof start + start[8] + 256 * start[9];
  fseek(file, 0, SEEK_END);
  length = ftell(file) - first;
  if (length <= 0 || (size_t)length % bytes || (*cases && *cases != (size_t)length / bytes))
    wb_stop("The network's shapes do not fit", path);
  elements = (char *)wb_allocate((size_t)length);
  if (fseek(file, first, SEEK_SET) || fread(elements, (size_t)length, 1, file) != 1) wb_stop("Cannot read", path);
  fclose(file);
  *cases = (size_t)length / bytes;
  return elements;
}

static double wb_element(const wb_tensor *tensor, const void *elements, size_t n) {
#define WB_READ_AS(name, type) \
  if (!strcmp(tensor->dtype, name)) return (double)((const type *)elements)[n]
  WB_READ_AS("float32", float);
  WB_READ_AS("float64", double);
  WB_READ_AS("int64", int64_t);
  WB_READ_AS("int32", int32_t);
  WB_READ_AS("uint32", uint32_t);
  WB_READ_AS("int16", int16_t);
  WB_READ_AS("uint16", uint16_t);
  WB_READ_AS("int8", int8_t);
  if (!strcmp(tensor->dtype, "float16")) {
    const int bits = ((const uint16_t *)elements)[n], exponent = bits >> 10 & 31, fraction = bits & 1023;
    const double finite = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    return (bits >> 15 ? -1 : 1) * (exponent < 31 ? finite : fraction ? NAN : INFINITY);
  }
  return ((const uint8_t *)elements)[n];
}

static int wb_matches(const wb_tensor *tensor, const char *actual, const char *expected, size_t cases,
                      double tolerance) {
  double worst = 0, largest = 0;
  for (size_t n = 0; n < cases * tensor->count; ++n) {
    const double got = wb_element(tensor, actual, n), wanted = wb_element(tensor, expected, n);
    if (isfinite(wanted)) largest = fmax(largest, fabs(wanted));
    if (got != wanted && !(isnan(got) && isnan(wanted)))
      worst = isnan(got - wanted) ? INFINITY : fmax(worst, fabs(got - wanted));
  }
  printf("%s: largest error %.3g in %lu cases, %.3g allowed: %s\n", tensor->name, worst, (unsigned long)cases,
         tolerance * largest, worst <= tolerance * largest ? "ok" : "FAILED");
  return worst <= tolerance * largest;
}

/* The first `inputs` of the `count` tensors are the inputs. */
static int wb_vectors_pass(void (*run)(const void *const *, void *const *), const wb_tensor *tensors, int inputs,
                           int count, double tolerance) {
  char **stored = (char **)wb_allocate(2 * (size_t)count * sizeof *stored), **computed = stored + count;
  void **places = (void **)wb_allocate((size_t)count * sizeof *places);
  size_t cases = 0;
  int passes = 1;
  for (int t = 0; t < count; ++t) {
    const size_t bytes = tensors[t].count * tensors[t].element_bytes;
    stored[t] = wb_read_cases(t < inputs ? "input" : "output", t < inputs ? t : t - inputs, bytes, &cases);
    computed[t] = t < inputs ? stored[t] : (char *)wb_allocate(cases * bytes);
  }
  for (size_t n = 0; n < cases; ++n) {
    for (int t = 0; t < count; ++t) places[t] = computed[t] + n * tensors[t].count * tensors[t].element_bytes;
    run((const void *const *)places, places + inputs);
  }
  for (int t = 0; t < count; ++t) {
    if (t >= inputs) {
      passes &= wb_matches(&tensors[t], computed[t], stored[t], cases, tolerance);
      free(computed[t]);
    }
    free(stored[t]);
  }
  free(places);
  free(stored);
  return passes;
}

#endif
