// Compiles each program at its first use. All share one layout: eight storage buffers, and push
// constants for everything else.
#pragma once

#include <map>
#include <mutex>

#include "driver/adapter.hpp"
#include "driver/pipeline_file.hpp"

namespace ky::vulkan {

class Pipelines {
 public:
  Pipelines(const Adapter& adapter, vk::Device device, const std::string& cache_dir)
      : device_(device),
        float_controls_(adapter.float_controls),
        file_(cache_dir, model_of(adapter), version_of(adapter)) {
    std::array<vk::DescriptorSetLayoutBinding, binding_count> bindings;
    for (uint32_t i = 0; i < binding_count; ++i) {
      bindings[i] = vk::DescriptorSetLayoutBinding{i, vk::DescriptorType::eStorageBuffer, 1,
                                                   vk::ShaderStageFlagBits::eCompute};
    }
    set_layout_ = device.createDescriptorSetLayoutUnique(
        {.bindingCount = binding_count, .pBindings = bindings.data()});
    const vk::PushConstantRange arguments{vk::ShaderStageFlagBits::eCompute, 0,
                                          most_argument_bytes};
    layout_ = device.createPipelineLayoutUnique({.setLayoutCount = 1,
                                                 .pSetLayouts = &*set_layout_,
                                                 .pushConstantRangeCount = 1,
                                                 .pPushConstantRanges = &arguments});
    const std::string kept = file_.read();
    kept_bytes_ = kept.size();
    cache_ = device.createPipelineCacheUnique(
        {.initialDataSize = kept.size(), .pInitialData = kept.data()});
  }

  [[nodiscard]] const vk::DescriptorSetLayout& set_layout() const { return *set_layout_; }
  [[nodiscard]] vk::PipelineLayout layout() const { return *layout_; }

  vk::Pipeline operator[](const Program& program) {
    const std::lock_guard lock(mutex_);
    vk::UniquePipeline& pipeline = compiled_[program];
    if (!pipeline) {
      pipeline = compile(program);
      save();
    }
    return *pipeline;
  }

 private:
  static std::string model_of(const Adapter& adapter) {
    const vk::PhysicalDeviceProperties& p = adapter.properties;
    return std::to_string(p.vendorID) + " " + std::to_string(p.deviceID) + " " +
           p.deviceName.data();
  }

  static std::string version_of(const Adapter& adapter) {
    const vk::PhysicalDeviceProperties& p = adapter.properties;
    return adapter.version + " " + std::to_string(p.driverVersion) +
           std::string(p.pipelineCacheUUID.begin(), p.pipelineCacheUUID.end());
  }

  [[nodiscard]] vk::UniquePipeline compile(const Program& program) const {
    const std::vector<uint32_t> words = float_controls_.added_to(*program.shader);
    const vk::UniqueShaderModule shader =
        device_.createShaderModuleUnique({.codeSize = 4 * words.size(), .pCode = words.data()});
    // Vulkan ignores the constants that a shader doesn't have.
    std::array<int32_t, std::tuple_size_v<decltype(program.constants)> + 1> values{};
    std::ranges::copy(program.constants, values.begin());
    values.back() = float_controls_.keeps_special_values ? 0 : 1;  // nan.glsl's MAY_LOSE_NAN
    std::array<vk::SpecializationMapEntry, values.size()> ids;
    for (uint32_t id = 0; id < ids.size(); ++id)
      ids[id] = vk::SpecializationMapEntry{id, 4 * id, 4};
    const vk::SpecializationInfo constants{ids.size(), ids.data(), sizeof values, values.data()};
    const vk::ComputePipelineCreateInfo info{.stage = {.stage = vk::ShaderStageFlagBits::eCompute,
                                                       .module = *shader,
                                                       .pName = "main",
                                                       .pSpecializationInfo = &constants},
                                             .layout = *layout_};
    return std::move(device_.createComputePipelineUnique(*cache_, info).value);
  }

  /// Nothing tells a driver of the process's end, so the cache is saved whenever it has grown.
  void save() {
    const std::vector<std::uint8_t> data = device_.getPipelineCacheData(*cache_);
    if (std::exchange(kept_bytes_, data.size()) == data.size()) return;
    file_.write({reinterpret_cast<const char*>(data.data()), data.size()});
  }

  vk::Device device_;
  FloatControls float_controls_;
  PipelineFile file_;
  std::size_t kept_bytes_;
  vk::UniqueDescriptorSetLayout set_layout_;
  vk::UniquePipelineLayout layout_;
  vk::UniquePipelineCache cache_;
  std::mutex mutex_;
  std::map<Program, vk::UniquePipeline> compiled_;
};

}  // namespace ky::vulkan
