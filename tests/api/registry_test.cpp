// What the core holds a plugin's tables to, and what it takes on trust.
#include <dlfcn.h>
#include <kernelyard/plugin.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "api/fixture.hpp"
#include "support/report.hpp"

namespace ky::test {
namespace {

void* symbol_in(const char* library, const char* name) {
  void* symbol = dlsym(dlopen(library, RTLD_NOW), name);
  REQUIRE(symbol != nullptr);
  return symbol;
}

/// A plugin in memory with one of the kernels of sample_plugin.c, which share their `run`.
struct Borrowed {
  enum Which { right, wrong };

  explicit Borrowed(Which which) {
    void* entry = symbol_in(KY_SAMPLE_PLUGINS "/mixed.so", "ky_plugin_entry");
    kernel = *reinterpret_cast<decltype(&ky_plugin_entry)>(entry)()->kernels[which];
    kernel.name = "product";
  }
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;
  ~Borrowed() = default;

  ky_manifest manifest{sizeof manifest, KY_PLUGIN_ABI, "memory"};
  ky_kernel kernel{};
  const ky_kernel* kernels = &kernel;
  ky_plugin plugin{sizeof plugin, &manifest, &kernels, 1};
};

TEST_CASE_METHOD(Sandbox, "the cache does not vouch for a plugin in memory") {
  const Floats ones(16, 1);
  Floats c(16);
  const auto source_with = [&](const Borrowed& borrowed) {
    const Context context({.plugins = "memory", .threads = 1});
    context.register_plugin(borrowed.plugin);
    context.gemm({c.data(), {4, 4}}, {ones.data(), {4, 4}}, {ones.data(), {4, 4}});
    return field(Json::parse(context.report()), "/choices/0/source");
  };
  const Borrowed right(Borrowed::right), wrong(Borrowed::wrong);
  CHECK(source_with(right) == "measured");
  CHECK(source_with(right) == "cache");
  check_refused(KY_ERROR_NO_KERNEL, {"failed verification"}, [&] { source_with(wrong); });
  CHECK(c == Floats(16, 4));
}

TEST_CASE_METHOD(Sandbox, "a cold first run does not put the most promising kernel out of a race") {
  constexpr int size = 40;
  static int runs;
  static decltype(ky_kernel::run) product;
  Borrowed borrowed(Borrowed::right);
  runs = 0;
  product = borrowed.kernel.run;
  borrowed.kernel.estimate = [](const ky_call*) { return 2e-4; };
  ky_kernel cold = borrowed.kernel;
  cold.name = "cold";
  cold.estimate = [](const ky_call*) { return 1e-4; };
  cold.run = [](const ky_call* call, void* const* operands) {
    if (static_cast<const ky_gemm_problem*>(call->problem)->m == size && ++runs == 1)
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    return product(call, operands);
  };
  const std::array<const ky_kernel*, 2> both{&cold, &borrowed.kernel};
  borrowed.plugin.kernels = both.data();
  borrowed.plugin.kernel_count = both.size();

  const Context context({.plugins = "memory", .threads = 1});
  context.register_plugin(borrowed.plugin);
  const Floats ones(size * size, 1);
  Floats c(size * size);
  context.gemm({c.data(), {size, size}}, {ones.data(), {size, size}}, {ones.data(), {size, size}});
  CHECK(runs > 1);
}

TEST_CASE_METHOD(Sandbox, "a packing without its size or a function is refused") {
  Borrowed borrowed(Borrowed::right);
  const auto bytes = [](const ky_call*) { return std::size_t{1}; };
  const auto pack = [](const ky_call*, void* const*, void*) { return ky_status{KY_OK}; };
  const auto register_with = [&](const ky_packing& packing) {
    borrowed.kernel.packing = &packing;
    Context(Options{}).register_plugin(borrowed.plugin);
  };
  register_with({sizeof(ky_packing), bytes, pack});
  check_refused(KY_ERROR_PLUGIN, {"ky_packing.size"}, [&] { register_with({0, bytes, pack}); });
  check_refused(KY_ERROR_PLUGIN, {"product", "`pack`"}, [&] {
    register_with({sizeof(ky_packing), bytes});
  });
}

TEST_CASE_METHOD(Sandbox, "a child forked while another thread loads a plugin can load it too") {
  setenv("KERNELYARD_ISOLATE", "0", 1);
  const Context context{Options{}};
  const auto was_entered =
      reinterpret_cast<int (*)()>(symbol_in(KY_SLOW_PLUGIN, "slow_plugin_was_entered"));
  const std::jthread loader([&] { context.load_plugin(KY_SLOW_PLUGIN); });
  while (was_entered() == 0) std::this_thread::yield();

  const pid_t child = fork();
  // At _exit, ThreadSanitizer would report the parent's thread as never joined.
  if (child == 0) std::_Exit(ky_load_plugin(context.get(), KY_SLOW_PLUGIN));
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

TEST_CASE_METHOD(Sandbox, "the report names the tuning mode") {
  const auto mode = [](ky_switch tune) {
    return field(Json::parse(Context({.tune = tune}).report()), "/options/tune");
  };
  CHECK(mode(KY_INHERIT) == "on");
  CHECK(mode(KY_OFF) == "off");
  CHECK(mode(KY_TUNE_FULL) == "full");
  CHECK(mode(KY_TUNE_FORCE) == "force");
}

}  // namespace
}  // namespace ky::test
