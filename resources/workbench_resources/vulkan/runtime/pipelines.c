/* The pipelines of a plan, the descriptor sets of its steps, and the commands that dispatch them. */
#include <stdlib.h>

#include "engine.h"

enum { PUSH_CONSTANT_BYTES = 128 };

static wbvk_status create_layouts(wbvk_engine *engine, uint32_t bindings, wbvk_compiled *compiled) {
  VkDescriptorSetLayoutBinding *each = (VkDescriptorSetLayoutBinding *)calloc(bindings, sizeof *each);
  const VkDescriptorSetLayoutCreateInfo set = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, NULL, 0, bindings, each};
  const VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, PUSH_CONSTANT_BYTES};
  const VkPipelineLayoutCreateInfo layout = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, NULL, 0, 1,
                                             &compiled->set_layout, 1, &range};
  VkResult result = VK_ERROR_OUT_OF_HOST_MEMORY;
  for (uint32_t n = 0; each && n < bindings; ++n)
    each[n] = (VkDescriptorSetLayoutBinding){n, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT, NULL};
  if (each) result = engine->vk.CreateDescriptorSetLayout(engine->device, &set, NULL, &compiled->set_layout);
  free(each);
  WBVK_TRY(wbvk_check(engine, result, "vkCreateDescriptorSetLayout"));
  WBVK_CALL(CreatePipelineLayout, engine->device, &layout, NULL, &compiled->layout);
  return WBVK_OK;
}

wbvk_status wbvk_bind_steps(wbvk_engine *engine) {
  const wbvk_plan *plan = &engine->plan;
  const VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, (uint32_t)plan->header->bindings + 1};
  const VkDescriptorPoolCreateInfo pool = {VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, NULL, 0,
                                           (uint32_t)plan->header->steps + 1, 1, &size};
  engine->compiled = (wbvk_compiled *)calloc(plan->header->pipelines + 1, sizeof *engine->compiled);
  engine->sets = (VkDescriptorSet *)calloc(plan->header->steps + 1, sizeof *engine->sets);
  if (!engine->compiled || !engine->sets) return wbvk_check(engine, VK_ERROR_OUT_OF_HOST_MEMORY, "the steps");
  for (uint64_t n = 0; n < plan->header->pipelines; ++n)
    WBVK_TRY(create_layouts(engine, (uint32_t)plan->pipelines[n].bindings, &engine->compiled[n]));
  WBVK_CALL(CreateDescriptorPool, engine->device, &pool, NULL, &engine->descriptors);
  for (uint64_t n = 0; n < plan->header->steps; ++n) {
    const wbvk_step *step = &plan->steps[n];
    const VkDescriptorSetAllocateInfo set = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, NULL, engine->descriptors, 1,
                                             &engine->compiled[step->pipeline].set_layout};
    WBVK_CALL(AllocateDescriptorSets, engine->device, &set, &engine->sets[n]);
    for (uint32_t slot = 0; slot < plan->pipelines[step->pipeline].bindings; ++slot) {
      const wbvk_binding *binding = &plan->bindings[step->first_binding + slot];
      const VkDescriptorBufferInfo place = {binding->is_weight ? engine->weights.buffer : engine->arena.buffer,
                                            binding->place.offset, binding->place.size};
      const VkWriteDescriptorSet write = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, .dstSet = engine->sets[n],
                                          .dstBinding = slot, .descriptorCount = 1,
                                          .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, .pBufferInfo = &place};
      engine->vk.UpdateDescriptorSets(engine->device, 1, &write, 0, NULL);
    }
  }
  return WBVK_OK;
}

int wbvk_create_pipeline(wbvk_engine *engine, uint32_t number) {
  const wbvk_pipeline *pipeline = &engine->plan.pipelines[number];
  wbvk_compiled *compiled = &engine->compiled[number];
  const uint32_t count = (uint32_t)pipeline->constants.size / 4;
  const VkShaderModuleCreateInfo module = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, NULL, 0, (size_t)pipeline->code.size,
                                           (const uint32_t *)(engine->plan.data + pipeline->code.offset)};
  const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroup = {
      VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, NULL, (uint32_t)pipeline->subgroup_size};
  VkSpecializationInfo constants = {count, NULL, 4 * (size_t)count, engine->plan.data + pipeline->constants.offset};
  VkComputePipelineCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO, .layout = compiled->layout,
      .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, pipeline->subgroup_size ? &subgroup : NULL,
                pipeline->subgroup_size ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT : 0u,
                VK_SHADER_STAGE_COMPUTE_BIT, 0, "main", count ? &constants : NULL}};
  VkSpecializationMapEntry *entries;
  VkResult result;
  if (compiled->pipeline) return VK_SUCCESS;
  constants.pMapEntries = entries = (VkSpecializationMapEntry *)calloc(count + 1, sizeof *entries);
  if (!entries) return VK_ERROR_OUT_OF_HOST_MEMORY;
  for (uint32_t n = 0; n < count; ++n) entries[n] = (VkSpecializationMapEntry){n, 4 * n, 4};
  result = engine->vk.CreateShaderModule(engine->device, &module, NULL, &info.stage.module);
  if (result == VK_SUCCESS) {
    result = engine->vk.CreateComputePipelines(engine->device, 0, 1, &info, NULL, &compiled->pipeline);
    engine->vk.DestroyShaderModule(engine->device, info.stage.module, NULL);
  }
  free(entries);
  return result;
}

/* A step waits for those before it only where the plan says that it touches their memory. */
wbvk_status wbvk_record_steps(wbvk_engine *engine, VkCommandBuffer commands, uint32_t first, uint32_t end) {
  for (uint32_t n = first; n < end; ++n) {
    const wbvk_step *step = &engine->plan.steps[n];
    const wbvk_compiled *compiled = &engine->compiled[step->pipeline];
    WBVK_TRY(wbvk_check(engine, wbvk_create_pipeline(engine, (uint32_t)step->pipeline), "vkCreateComputePipelines"));
    if (step->waits && n > first) wbvk_barrier(engine, commands, WBVK_SHADERS, WBVK_SHADERS);
    engine->vk.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, compiled->pipeline);
    engine->vk.CmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, compiled->layout, 0, 1,
                                     &engine->sets[n], 0, NULL);
    if (step->parameters.size)
      engine->vk.CmdPushConstants(commands, compiled->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                  (uint32_t)step->parameters.size, engine->plan.data + step->parameters.offset);
    engine->vk.CmdDispatch(commands, (uint32_t)step->workgroups[0], (uint32_t)step->workgroups[1],
                           (uint32_t)step->workgroups[2]);
  }
  return WBVK_OK;
}
