/* Reading plan.bin, and checking it and weights.bin against their checksums. */
#include <stdlib.h>
#include <string.h>

#include "engine.h"

static int has_checksum(const char *data, size_t size, wbvk_checksum expected) {
  uint64_t sum = 0, sum_of_sums = 0;
  for (size_t at = 0; at + 4 <= size; at += 4) {
    uint32_t word;
    memcpy(&word, data + at, 4);
    sum_of_sums += sum += word;
  }
  return sum == expected.sum && sum_of_sums == expected.sum_of_sums;
}

wbvk_status wbvk_choose(wbvk_engine *engine, const void *content, size_t size, int device) {
  const size_t start = offsetof(wbvk_header, weights_checksum);
  wbvk_plan *plan = &engine->plan;
  wbvk_header *header = plan->header = (wbvk_header *)malloc(size + 1);
  if (!header) return wbvk_check(engine, VK_ERROR_OUT_OF_HOST_MEMORY, "plan.bin");
  memcpy(header, content, size);
  if (size < sizeof *header || size % 8 || memcmp(header->magic, "NWVKPLN1", 8) ||
      !has_checksum((const char *)header + start, size - start, header->checksum))
    return wbvk_fail(engine, WBVK_BAD_FILES, "plan.bin is damaged, or is not of this runtime. Copy it again.");
  plan->needs = (const wbvk_need *)(header + 1);
  plan->inputs = (const wbvk_span *)(plan->needs + header->needs);
  plan->outputs = plan->inputs + header->inputs;
  plan->faults = plan->inputs + wbvk_port_count(header);
  plan->pipelines = (const wbvk_pipeline *)(plan->faults + header->faults);
  plan->steps = (const wbvk_step *)(plan->pipelines + header->pipelines);
  plan->bindings = (const wbvk_binding *)(plan->steps + header->steps);
  plan->data = (const char *)(plan->bindings + header->bindings);
  return wbvk_choose_device(engine, device);
}

wbvk_status wbvk_check_weights(wbvk_engine *engine, const void *weights, size_t size) {
  const wbvk_header *header = engine->plan.header;
  if (size != header->weights_file_bytes || !has_checksum((const char *)weights, size, header->weights_checksum))
    return wbvk_fail(engine, WBVK_BAD_FILES, "weights.bin is damaged, or is not of this engine. Copy it again.");
  return WBVK_OK;
}
