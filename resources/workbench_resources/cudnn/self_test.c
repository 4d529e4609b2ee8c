/* Runs the bundle's test vectors through the engine's C interface. Start it in the bundle's folder. */
#include "self_test.h"

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TENSOR_COUNT (INPUT_COUNT + OUTPUT_COUNT)

static void stop(const char *problem, const char *detail) {
  fprintf(stderr, "%s %s\n", problem, detail);
  exit(1);
}

static char *allocate(size_t bytes) {
  char *memory = malloc(bytes);
  if (!memory) stop("Out of", "memory.");
  return memory;
}

/* The elements in a tensor's NumPy file, which holds one tensor for each case. */
static char *read_cases(int tensor, size_t *cases) {
  const int is_input = tensor < INPUT_COUNT;
  const size_t bytes = tensors[tensor].bytes;
  char path[64];
  unsigned char start[10];
  snprintf(path, sizeof path, "vectors/%s_%d.npy", is_input ? "input" : "output",
           tensor - !is_input * INPUT_COUNT);
  FILE *file = fopen(path, "rb");
  if (!file) stop("Cannot open", path);
  if (fread(start, sizeof start, 1, file) != 1 || memcmp(start, "\x93NUMPY\x01", 7) != 0)
    stop("Cannot read", path);
  const long first = (long)sizeof start + start[8] + 256 * start[9];
  fseek(file, 0, SEEK_END);
  const long length = ftell(file) - first;
  if (length <= 0 || (size_t)length % bytes != 0) stop("The engine's shape does not fit", path);
  char *elements = allocate((size_t)length);
  if (fseek(file, first, SEEK_SET) != 0 || fread(elements, (size_t)length, 1, file) != 1)
    stop("Cannot read", path);
  fclose(file);
  *cases = (size_t)length / bytes;
  return elements;
}

static double half_value(uint16_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  double magnitude = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
  if (exponent == 31) magnitude = fraction ? NAN : INFINITY;
  return bits >> 15 ? -magnitude : magnitude;
}

static double bfloat_value(uint16_t high_bits) {
  const uint32_t bits = (uint32_t)high_bits << 16;
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/* Reads the element at `*offset`, and moves past it. */
static double next_value(const char *dtype, const char *elements, size_t *offset) {
  const void *element = elements + *offset;
  if (strcmp(dtype, "float32") == 0) return *offset += 4, *(const float *)element;
  if (strcmp(dtype, "float16") == 0) return *offset += 2, half_value(*(const uint16_t *)element);
  if (strcmp(dtype, "float64") == 0) return *offset += 8, *(const double *)element;
  if (strcmp(dtype, "int64") == 0) return *offset += 8, (double)*(const int64_t *)element;
  if (strcmp(dtype, "int32") == 0) return *offset += 4, *(const int32_t *)element;
  if (strcmp(dtype, "uint32") == 0) return *offset += 4, *(const uint32_t *)element;
  if (strcmp(dtype, "int16") == 0) return *offset += 2, *(const int16_t *)element;
  if (strcmp(dtype, "uint16") == 0) return *offset += 2, *(const uint16_t *)element;
  if (strcmp(dtype, "bfloat16") == 0) return *offset += 2, bfloat_value(*(const uint16_t *)element);
  *offset += 1;
  return strcmp(dtype, "int8") == 0 ? *(const int8_t *)element : *(const uint8_t *)element;
}

static int passes(const Tensor *tensor, const char *actual, const char *expected, size_t cases) {
  double worst = 0, largest = 0;
  for (size_t at = 0, expected_at = 0; at < cases * tensor->bytes;) {
    const double got = next_value(tensor->dtype, actual, &at);
    const double wanted = next_value(tensor->dtype, expected, &expected_at);
    if (isfinite(wanted)) largest = fmax(largest, fabs(wanted));
    if (got != wanted && !(isnan(got) && isnan(wanted)))
      worst = isnan(got - wanted) ? INFINITY : fmax(worst, fabs(got - wanted));
  }
  const int passed = worst <= TOLERANCE * largest;
  printf("%s: largest error %.3g, allowed %.3g: %s\n", tensor->name, worst, TOLERANCE * largest,
         passed ? "ok" : "FAILED");
  return passed;
}

int main(void) {
  char *stored[TENSOR_COUNT], *computed[OUTPUT_COUNT];
  size_t cases = 0;
  for (int i = 0; i < TENSOR_COUNT; ++i) {
    const size_t before = cases;
    stored[i] = read_cases(i, &cases);
    if (i > 0 && cases != before) stop("The vectors differ in their number of cases, at", tensors[i].name);
  }
  for (int i = 0; i < OUTPUT_COUNT; ++i) computed[i] = allocate(cases * tensors[INPUT_COUNT + i].bytes);

  const ENGINE(options)
      options = {.weights_path = "weights.bin", .tuning_path = "tuning.txt", .autotune = AUTOTUNE};
  ENGINE(engine) *engine = NULL;
  if (ENGINE(create)(&options, &engine)) stop("The engine cannot start.", ENGINE(last_error)());
  for (size_t number = 0; number < cases; ++number) {
    const void *inputs[TENSOR_COUNT];
    void *outputs[OUTPUT_COUNT];
    for (int i = 0; i < INPUT_COUNT; ++i) inputs[i] = stored[i] + number * tensors[i].bytes;
    for (int i = 0; i < OUTPUT_COUNT; ++i) outputs[i] = computed[i] + number * tensors[INPUT_COUNT + i].bytes;
    if (ENGINE(run_host)(engine, inputs, outputs)) stop("The engine cannot run.", ENGINE(last_error)());
  }
  printf("Ran %zu case(s) on %s.\n", cases, ENGINE(device_name)(engine));
  ENGINE(destroy)(engine);

  int failures = 0;
  for (int i = 0; i < OUTPUT_COUNT; ++i) {
    failures += !passes(&tensors[INPUT_COUNT + i], computed[i], stored[INPUT_COUNT + i], cases);
    free(computed[i]);
  }
  for (int i = 0; i < TENSOR_COUNT; ++i) free(stored[i]);
  return failures > 0;
}
