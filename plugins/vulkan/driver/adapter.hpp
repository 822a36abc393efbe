// Opens the loader, and lists the physical devices that the shaders can run on.
#pragma once

#include <dlfcn.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "driver/api.hpp"
#include "driver/float_controls.hpp"

namespace ky::vulkan {

/// The loader reads no driver until an instance is made, so a fork is still safe after this.
inline PFN_vkGetInstanceProcAddr open_loader() {
  void* loader = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
  void* entry = loader != nullptr ? dlsym(loader, "vkGetInstanceProcAddr") : nullptr;
  if (entry == nullptr) {
    throw Failure(KY_ERROR_DEVICE, std::string("there is no Vulkan loader: ") + dlerror());
  }
  return reinterpret_cast<PFN_vkGetInstanceProcAddr>(entry);
}

/// It is never destroyed.
inline vk::Instance create_instance() {
  auto& functions = VULKAN_HPP_DEFAULT_DISPATCHER;
  functions.init(open_loader());
  if (functions.vkEnumerateInstanceVersion == nullptr) {
    throw Failure(KY_ERROR_DEVICE, "the Vulkan loader is of version 1.0; expected 1.1 or later");
  }
  const vk::ApplicationInfo application{.pEngineName = "kernelyard",
                                        .apiVersion = VK_API_VERSION_1_1};
  try {
    const vk::Instance instance = vk::createInstance({.pApplicationInfo = &application});
    functions.init(instance);
    return instance;
  } catch (const vk::IncompatibleDriverError&) {
    throw Failure(KY_ERROR_DEVICE, "the Vulkan loader found no driver");
  }
}

/// A physical device, and all that can be known of it before it is opened.
struct Adapter {
  vk::PhysicalDevice physical;
  vk::PhysicalDeviceProperties properties;
  vk::PhysicalDeviceMemoryProperties memory;
  vk::DeviceSize largest_allocation;
  uint32_t family;          ///< of the compute queue
  uint32_t timestamp_bits;  ///< 0 if that has no clock
  std::string version;
  Traits traits;
  FloatControls float_controls;

  /// Empty if the device falls short.
  static std::optional<Adapter> of(vk::PhysicalDevice physical) {
    Adapter adapter{physical, physical.getProperties(), physical.getMemoryProperties()};
    const auto families = physical.getQueueFamilyProperties();
    const auto compute = std::ranges::find_if(families, [](const vk::QueueFamilyProperties& each) {
      return static_cast<bool>(each.queueFlags & vk::QueueFlagBits::eCompute);
    });
    if (adapter.properties.apiVersion < VK_API_VERSION_1_1 || compute == families.end() ||
        adapter.properties.limits.maxPerStageDescriptorStorageBuffers < binding_count) {
      return std::nullopt;
    }
    adapter.family = static_cast<uint32_t>(compute - families.begin());
    adapter.timestamp_bits = compute->timestampValidBits;
    adapter.read_extensions();
    adapter.read_limits();
    return adapter;
  }

  [[nodiscard]] bool is_software() const {
    return properties.deviceType == vk::PhysicalDeviceType::eCpu;
  }
  [[nodiscard]] bool is_discrete() const {
    return properties.deviceType == vk::PhysicalDeviceType::eDiscreteGpu;
  }

  /// Without timestamps, ticks are the host's nanoseconds.
  [[nodiscard]] double seconds_between(std::uint64_t start, std::uint64_t end) const {
    // A clock of fewer than 64 bits wraps around.
    const uint32_t unused_bits = (64 - timestamp_bits) % 64;
    const int64_t ticks = static_cast<int64_t>((end - start) << unused_bits) >> unused_bits;
    const double period = timestamp_bits > 0 ? properties.limits.timestampPeriod : 1;
    return static_cast<double>(ticks) * period * 1e-9;
  }

 private:
  void read_extensions() {
    const auto extensions = physical.enumerateDeviceExtensionProperties();
    const auto has = [&](std::string_view name) {
      return std::ranges::any_of(extensions,
                                 [&](auto& each) { return each.extensionName.data() == name; });
    };

    vk::PhysicalDeviceShaderAtomicFloatFeaturesEXT atomics;
    vk::PhysicalDevice16BitStorageFeatures storage;
    if (has(VK_EXT_SHADER_ATOMIC_FLOAT_EXTENSION_NAME)) storage.pNext = &atomics;
    vk::PhysicalDeviceFeatures2 features{.pNext = &storage};
    physical.getFeatures2(&features);
    traits.has_16_bit_storage = storage.storageBuffer16BitAccess != 0;

    vk::PhysicalDeviceDriverProperties release;
    vk::PhysicalDeviceMaintenance3Properties sizes;
    if (has(VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME)) sizes.pNext = &release;
    vk::PhysicalDeviceFloatControlsProperties floats{.pNext = &sizes};
    vk::PhysicalDeviceProperties2 more{.pNext = &sizes};
    if (has(VK_KHR_SHADER_FLOAT_CONTROLS_EXTENSION_NAME)) more.pNext = &floats;
    physical.getProperties2(&more);
    float_controls.keeps_special_values = floats.shaderSignedZeroInfNanPreserveFloat32 != 0;
    // Nothing could bring back a NaN that an atomic addition had lost.
    traits.has_float_atomics =
        atomics.shaderBufferFloat32AtomicAdd != 0 && float_controls.keeps_special_values;
    // Some devices take a rounding mode only for all widths together.
    float_controls.rounds_to_even =
        floats.shaderRoundingModeRTEFloat32 != 0 &&
        floats.roundingModeIndependence != vk::ShaderFloatControlsIndependence::eNone;
    largest_allocation = sizes.maxMemoryAllocationSize;
    version = release.driverInfo.data();
    if (version.empty()) version = std::to_string(properties.driverVersion);
  }

  void read_limits() {
    const vk::PhysicalDeviceLimits& limits = properties.limits;
    // Shaders hold offsets in ints, and a binding may stick out at both ends of its operand.
    const int64_t range = std::min<int64_t>(limits.maxStorageBufferRange, int64_t{1} << 31);
    traits.storage_range = range - 2 * static_cast<int64_t>(alignment);
    traits.beyond_range =
        "an operand can't be split to fit the device's maxStorageBufferRange of " +
        std::to_string(range) + " bytes";
    traits.workgroups = std::min(std::ranges::min(limits.maxComputeWorkGroupCount), 65535U);
    traits.invocations =
        std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]);
    traits.shared_bytes = limits.maxComputeSharedMemorySize;

    constexpr Costs software{50e-6, 0.7e-9, 0.7e-9, 0.02e-9, 128};
    constexpr Costs integrated{10e-6, 8e-12, 4e-12, 2e-12, 4096};
    constexpr Costs discrete{5e-6, 0.4e-12, 0.2e-12, 0.1e-12, 32768};
    traits.costs = is_software() ? software : is_discrete() ? discrete : integrated;
    // Some integrated GPUs' watchdogs allow half a second. Software has none.
    traits.multiply_adds = int64_t{1} << (is_software() || is_discrete() ? 36 : 31);
  }
};

/// Discrete cards come first, and software last.
inline std::vector<Adapter> list_adapters() {
  const vk::Instance instance = create_instance();
  std::vector<vk::PhysicalDevice> found;
  try {
    found = instance.enumeratePhysicalDevices();
  } catch (const vk::InitializationFailedError&) {
    // This is the loader's answer when it has drivers, but none of them has a device.
  }
  std::vector<Adapter> adapters;
  for (const vk::PhysicalDevice physical : found) {
    if (auto adapter = Adapter::of(physical)) adapters.push_back(std::move(*adapter));
  }
  if (adapters.empty()) {
    throw Failure(KY_ERROR_DEVICE, found.empty()
                                       ? "the Vulkan loader found no device"
                                       : "no device has Vulkan 1.1, a compute queue and 8 "
                                         "storage buffers for a shader");
  }
  std::ranges::stable_sort(adapters, {}, [](const Adapter& adapter) {
    return adapter.is_discrete() ? 0 : adapter.is_software() ? 2 : 1;
  });
  return adapters;
}

}  // namespace ky::vulkan
