/* Checking a network against the NumPy files in the folder `vectors`, which each hold one tensor for every case.

   For each output, allowed_N.npy has the error that each value may have, and inf where it is not compared.
   typical_N.npy has, for each channel, the mean share of that which rounding explains. */
#ifndef WB_VECTORS_H
#define WB_VECTORS_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "elements.h"

typedef struct {
  const char *name;
  wb_type type;
  size_t count;
  /* Of an output: how many channels have a mean of their own, and how many values in a row belong to one. */
  size_t channels, run;
} wb_tensor;

/* Where the sizes vary, each other one has a folder of its own. */
static const char *wb_folder = "vectors";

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
  snprintf(path, sizeof path, "%s/%s_%d.npy", wb_folder, side, number);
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

static int wb_matches(const wb_tensor *tensor, int number, const char *actual, const char *expected, size_t cases,
                      double tolerance) {
  size_t once = 1, compared = 0;
  char *allowed = wb_read_cases("allowed", number, 4 * tensor->count, &cases);
  char *typical = wb_read_cases("typical", number, 4 * tensor->channels, &once);
  double *sums = (double *)wb_allocate(tensor->channels * sizeof *sums), worst = 0, used = 0;
  const size_t values = cases * tensor->count;
  for (size_t channel = 0; channel < tensor->channels; ++channel) sums[channel] = 0;
  for (size_t n = 0; n < values; ++n) {
    const double got = wb_read(tensor->type, actual, n), wanted = wb_read(tensor->type, expected, n);
    const double allowance = wb_read(WB_FLOAT32, allowed, n);
    compared += !isinf(allowance);
    if (!isinf(allowance) && got != wanted && !(isnan(got) && isnan(wanted))) {
      const double error = isnan(got - wanted) ? INFINITY : fabs(got - wanted);
      const double share = allowance > 0 ? error / allowance : INFINITY;
      worst = fmax(worst, error);
      used = fmax(used, share);
      sums[n / tensor->run % tensor->channels] += share;
    }
  }
  for (size_t channel = 0; channel < tensor->channels; ++channel) {
    const double mean = sums[channel] / (double)(values / tensor->channels);
    used = fmax(used, mean / (tolerance * wb_read(WB_FLOAT32, typical, channel)));
  }
  if (compared)
    printf("%s: largest error %.3g in %lu cases, %.3g%% of what is allowed: %s\n", tensor->name, worst,
           (unsigned long)cases, 100 * used, used <= 1 ? "ok" : "FAILED");
  else
    printf("%s: not compared\n", tensor->name);
  free(sums);
  free(typical);
  free(allowed);
  return used <= 1;
}

/* A test that could not tell wrong weights from right ones has not passed. */
static void wb_print_outcome(int passes) {
  FILE *reason = passes ? fopen("vectors/not_checked.txt", "rb") : NULL;
  for (int letter; reason && (letter = fgetc(reason)) != EOF;) putchar(letter);
  puts(reason ? "Self-test: not checked." : passes ? "Self-test passed." : "Self-test FAILED.");
  if (reason) fclose(reason);
}

/* The first `inputs` of the `count` tensors are the inputs. */
static int wb_cases_pass(void (*run)(const void *const *, void *const *), const wb_tensor *tensors, int inputs,
                         int count, double tolerance) {
  char **stored = (char **)wb_allocate(2 * (size_t)count * sizeof *stored), **computed = stored + count;
  void **places = (void **)wb_allocate((size_t)count * sizeof *places);
  size_t cases = 0;
  int passes = 1;
  for (int t = 0; t < count; ++t) {
    const size_t bytes = tensors[t].count * wb_type_bytes(tensors[t].type);
    stored[t] = computed[t] = NULL;
    if (!bytes) continue; /* An output in which nothing was found. */
    stored[t] = wb_read_cases(t < inputs ? "input" : "output", t < inputs ? t : t - inputs, bytes, &cases);
    computed[t] = t < inputs ? stored[t] : (char *)wb_allocate(cases * bytes);
  }
  for (size_t n = 0; n < cases; ++n) {
    for (int t = 0; t < count; ++t)
      places[t] = computed[t] ? computed[t] + n * tensors[t].count * wb_type_bytes(tensors[t].type) : NULL;
    run((const void *const *)places, places + inputs);
  }
  for (int t = 0; t < count; ++t) {
    if (t >= inputs && computed[t]) {
      passes &= wb_matches(&tensors[t], t - inputs, computed[t], stored[t], cases, tolerance);
      free(computed[t]);
    }
    free(stored[t]);
  }
  free(places);
  free(stored);
  return passes;
}

static inline int wb_vectors_pass(void (*run)(const void *const *, void *const *), const wb_tensor *tensors, int inputs,
                                  int count, double tolerance) {
  const int passes = wb_cases_pass(run, tensors, inputs, count, tolerance);
  wb_print_outcome(passes);
  return passes;
}

#endif
