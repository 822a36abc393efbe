// A plugin in memory that runs another plugin's kernel, but runs out of memory at a chosen call.
#pragma once

#include <dlfcn.h>
#include <kernelyard/plugin.h>

#include <cmath>

#include "api/fixture.hpp"
#include "support/report.hpp"

namespace ky::test {

class StarvingPlugin {
 public:
  StarvingPlugin(const Context& context, const std::string& lender, std::string_view kernel) {
    const Json entry = find_by(Json::parse(context.report()).at("plugins"), "name", lender);
    void* symbol = dlsym(dlopen(field(entry, "/path").c_str(), RTLD_NOW), "ky_plugin_entry");
    const ky_plugin* all = reinterpret_cast<decltype(&ky_plugin_entry)>(symbol)();
    const auto *end = all->kernels + all->kernel_count,
               *found = std::find_if(all->kernels, end, [&](auto*k) { return k->name == kernel; });
    REQUIRE(found != end);
    original = *found;
    kernel_ = *original;
    kernel_.run = [](const ky_call* call, void* const* operands) -> ky_status {
      return calls_left-- == 0 ? KY_ERROR_MEMORY : original->run(call, operands);
    };
    std::copy_n(all->manifest->device, sizeof manifest_.device, manifest_.device);
    calls_left = -1;
    context.register_plugin(plugin_);
  }
  StarvingPlugin(const StarvingPlugin&) = delete;
  StarvingPlugin& operator=(const StarvingPlugin&) = delete;
  ~StarvingPlugin() = default;

  /// Has each of the kernel calls in `call` fail in turn, which must leave what `read` gives as
  /// `reset` made it. Gives how many there are.
  static int check_each_failure(const std::function<void()>& reset,
                                const std::function<void()>& call,
                                const std::function<Floats()>& read) {
    reset();
    const Floats untouched = read();
    call();
    const Floats right = read();
    CHECK(right != untouched);
    for (int calls = 0;; ++calls) {
      reset();
      calls_left = calls;
      try {
        call();
        calls_left = -1;
        CHECK(read() == right);
        return calls;
      } catch (const Error& error) {
        REQUIRE(error.status() == KY_ERROR_MEMORY);
        CHECK(read() == untouched);
      }
    }
  }

  static inline int calls_left = -1;  ///< before the one that fails

 private:
  static inline const ky_kernel* original = nullptr;
  ky_manifest manifest_{sizeof manifest_, KY_PLUGIN_ABI, "starving"};
  ky_kernel kernel_{};
  const ky_kernel* list_ = &kernel_;
  ky_plugin plugin_{sizeof plugin_, &manifest_, &list_, 1};
};

/// An LSTM of two layers and two directions, with 3 inputs and a hidden size of 3.
inline LstmWeights small_lstm(const Context& context) {
  Floats values = counting(12 * 6);
  for (float& value : values) value = std::sin(value);
  NamedTensors tensors;
  for (const std::string layer : {"l0", "l0_reverse", "l1", "l1_reverse"}) {
    tensors.emplace_back("weight_ih_" + layer,
                         Tensor(values.data(), {12, layer[1] == '0' ? 3 : 6}));
    tensors.emplace_back("weight_hh_" + layer, Tensor(values.data(), {12, 3}));
  }
  return context.pack_lstm(tensors);
}

}  // namespace ky::test
