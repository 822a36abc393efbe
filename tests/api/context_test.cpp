// Options, plugins, choices and the report, and the rules of the C boundary.
#include <cstdlib>
#include <utility>

#include "api/fixture.hpp"
#include "support/heap.hpp"
#include "support/report.hpp"

namespace ky::test {
namespace {

std::string sample_plugin(const std::string& name) { return KY_SAMPLE_PLUGINS "/" + name + ".so"; }

Json report_of(const Context& context) { return Json::parse(context.report()); }

/// Prepares a product of ones, checks its result, and gives the choice that was made.
Json multiply(const Context& context, const GemmOptions& options = {}) {
  constexpr std::int64_t kSide = 24;
  const Floats ones(kSide * kSide, 1);
  Floats c(ones.size());
  const Tensor in(ones.data(), {kSide, kSide});
  const Prepared call = context.prepare_gemm({c.data(), {kSide, kSide}}, in, in, options);
  call(c.data(), ones.data(), ones.data());
  CHECK(c == Floats(c.size(), kSide));

  Json choice = Json::parse(call.explain());
  CHECK(field(choice, "/plugin") == call.choice().plugin);
  CHECK(field(choice, "/kernel") == call.choice().kernel);
  CHECK(field(choice, "/source") == call.choice().source);
  return choice;
}

TEST_CASE_METHOD(Fresh, "the report gives each candidate's time or why it lost") {
  const Json choice = multiply(context);
  CHECK(field(choice, "/source") == "measured");
  CHECK(field(choice, "/candidates/0/kernel") == field(choice, "/kernel"));
  for (const Json& candidate : choice.at("candidates")) {
    INFO(candidate.dump());
    CHECK((candidate.value("seconds", 0.0) > 0 || !candidate.value("rejected", "").empty()));
  }
  const Json report = report_of(context);
  CHECK(field(report, "/schema") == "1");
  CHECK(field(report, "/version") == ky_version());
  CHECK(field(report, "/choices/0/problem") == field(choice, "/problem"));
  CHECK(field(report, "/tuning/races") == "1");
  CHECK(field(find_by(report.at("plugins"), "name", "scalar"), "/status") == "loaded");
  CHECK(field(report, "/notes") == "[]");

  multiply(context);
  CHECK(field(report_of(context), "/tuning/races") == "1");
}

TEST_CASE_METHOD(Fresh, "the tune option decides between estimates and the cache and a new race") {
  const auto source = [](ky_switch tune) {
    return field(multiply(Context({.tune = tune})), "/source");
  };
  CHECK(source(KY_OFF) == "estimate");
  CHECK(source(KY_ON) == "measured");
  CHECK(source(KY_OFF) == "cache");
  CHECK(source(KY_TUNE_FORCE) == "measured");
  CHECK(source(KY_TUNE_FULL) == "cache");
}

TEST_CASE_METHOD(Fresh, "a cached choice never escapes the allowed plugins") {
  multiply(context);
  CHECK(field(multiply(context.with({.plugins = "scalar"})), "/plugin") == "scalar");
  CHECK(field(multiply(Context({.plugins = "scalar"})), "/plugin") == "scalar");
}

TEST_CASE_METHOD(Fresh, "a pin binds one operation and leaves the others free") {
  context.load_plugin(sample_plugin("sample"));
  const Context pinned = context.with({.kernel = "gemm=sample/right"});
  const Json choice = multiply(pinned);
  CHECK(field(choice, "/kernel") == "right");
  CHECK(field(choice, "/source") == "pinned");
  Floats target{1};
  pinned.scatter(Tensor(target), Tensor(Indices{0}), Tensor(Floats{2}));
  CHECK(target == Floats{3});
}

TEST_CASE_METHOD(Sandbox, "a wrong kernel never touches user data") {
  setenv("KERNELYARD_ISOLATE", "0", 1);  // the helper process would reject the whole plugin
  const Context context{Options{}};
  multiply(context);
  context.load_plugin(sample_plugin("mixed"));
  for (const ky_switch tune : {KY_OFF, KY_ON}) {
    const Json choice = multiply(context.with({.plugins = "mixed", .tune = tune}));
    CHECK(field(choice, "/kernel") == "right");
    CHECK_THAT(field(find_by(choice.at("candidates"), "kernel", "wrong"), "/rejected"),
               contains("verif"));
  }
  CHECK_NOTHROW(find_by(multiply(context).at("candidates"), "kernel", "right"));
  check_refused(KY_ERROR_NO_KERNEL, {"wrong", "verif"},
                [&] { multiply(context.with({.kernel = "gemm=mixed/wrong"})); });
}

TEST_CASE_METHOD(Fresh, "when no allowed kernel accepts a problem the error gives their reasons") {
  const Context limited({.plugins = "sample", .plugin_path = sample_plugin("sample")});
  check_refused(KY_ERROR_NO_KERNEL, {"right", "has no epilogue"},
                [&] { multiply(limited, {.activation = KY_ACTIVATION_RELU}); });
  check_refused(KY_ERROR_NO_KERNEL, {"right", "reproducible"},
                [&] { multiply(limited.with({.reproducible = KY_ON})); });
}

TEST_CASE_METHOD(Fresh, "a plugin that cannot be used is explained and none of its code runs") {
  const Json plugins = report_of(Context({.plugin_path = KY_SAMPLE_PLUGINS})).at("plugins");
  const auto check_entry = [&](const char* name, const char* status, const char* word) {
    const Json entry = find_by(plugins, "name", name);
    CHECK(field(entry, "/status") == status);
    CHECK_THAT(field(entry, "/reason"), contains(word));
    check_refused(KY_ERROR_PLUGIN, {word}, [&] { context.load_plugin(sample_plugin(name)); });
  };
  check_entry("future", "unavailable", "avx4096");
  check_entry("newer", "rejected", "ABI");
  check_entry("refusing", "rejected", "the licence has expired");
  check_refused(KY_ERROR_PLUGIN, {"absent.so"},
                [&] { context.load_plugin(sandbox.path("absent.so")); });
  check_refused(KY_ERROR_PLUGIN, {"manifest"}, [&] { context.load_plugin(KY_CORE); });
  CHECK(ky_load_plugin(context.get(), nullptr) == KY_ERROR_VALUE);
}

TEST_CASE_METHOD(Fresh, "a bad option or variable is named") {
  const auto refuses = [](const char* word, const Options& options) {
    check_refused(KY_ERROR_VALUE, {word}, [&] { multiply(Context(options)); });
  };
  refuses("avx3", {.plugins = "scalar,avx3"});
  refuses("gemmm", {.kernel = "gemmm=scalar"});
  refuses("nowhere", {.kernel = "gemm=nowhere"});
  refuses("nothing", {.kernel = "gemm=scalar/nothing"});
  refuses("OP=PLUGIN", {.kernel = "scalar"});
  refuses("threads", {.threads = -1});
  refuses("tune", {.tune = 9});
  for (const char* name :
       {"KERNELYARD_NUM_THREADS", "KERNELYARD_TUNE", "KERNELYARD_REPRODUCIBLE"}) {
    setenv(name, "maybe", 1);
    refuses(name, {});
    unsetenv(name);
  }
}

TEST_CASE_METHOD(Sandbox, "a near miss of a variable's name is an error that gives the real one") {
  for (const auto& [typo, real] : {std::pair{"KERNELYARD_THREADS", "KERNELYARD_NUM_THREADS?"},
                                   {"KERNELYARD_NUMTHREAD", "KERNELYARD_NUM_THREADS?"},
                                   {"kernelyard_tune", "KERNELYARD_TUNE?"},
                                   {"KERNELYARD_TNUE", "KERNELYARD_TUNE?"},
                                   {"KERNALYARD_VERBOSE", "KERNELYARD_VERBOSE?"},
                                   {"KERNELYARD_PLUGIN", "KERNELYARD_PLUGINS?"},
                                   {"KERNELYARD_PLUGINS_PATH", "KERNELYARD_PLUGIN_PATH?"},
                                   {"KERNELYARD_REPRODUCABLE", "KERNELYARD_REPRODUCIBLE?"}}) {
    setenv(typo, "1", 1);
    check_refused(KY_ERROR_VALUE, {typo, real}, [] { Context(Options{}); });
    setenv(typo, "", 1);
    CHECK_NOTHROW(Context(Options{}));
    unsetenv(typo);
  }
}

TEST_CASE_METHOD(Fresh, "an option beats the environment and a derived context inherits") {
  setenv("KERNELYARD_NUM_THREADS", "3", 1);
  setenv("KERNELYARD_PLUGINS", "scalar", 1);
  setenv("KERNELYARD_TUNE", "0", 1);
  const Context inherited{Options{}};
  CHECK(field(report_of(inherited), "/threads/limited_by") == "KERNELYARD_NUM_THREADS");
  CHECK(field(multiply(inherited), "/plugin") == "scalar");
  CHECK(field(multiply(inherited), "/source") == "estimate");

  const Context derived = inherited.with({.threads = 5, .tune = KY_ON});
  CHECK(field(report_of(derived), "/threads/limited_by") == "option");
  CHECK(field(report_of(derived), "/options/plugins") == "scalar");
  CHECK(field(multiply(derived), "/source") == "measured");
  CHECK(derived.threads() == 5);
  CHECK(inherited.threads() == 3);
  derived.set_threads(0);
  CHECK(derived.threads() == 3);
}

TEST_CASE_METHOD(Fresh, "a chain of derived contexts keeps only those that are in use") {
  Context older = context.with({.plugins = "scalar"}), newer = older.with({});
  const std::int64_t before = heap_bytes();
  for (int i = 0; i < 20'000; ++i) older = std::exchange(newer, newer.with({}));
  CHECK(heap_bytes() - before < 64 << 10);
  CHECK(field(multiply(newer), "/plugin") == "scalar");
  context.set_threads(7);
  CHECK(newer.threads() == 7);
}

TEST_CASE_METHOD(Fresh, "a thread limit is inherited through contexts that are gone") {
  context.set_threads(2);
  const Context open = context.with({}).with({}), fixed = context.with({.threads = 3}).with({});
  const Context own = open.with({.threads = 4}), below_own = own.with({}), beside = open.with({});
  const auto limits = [&] {
    return std::array{open.threads(), fixed.threads(), below_own.threads(), beside.threads()};
  };
  CHECK(limits() == std::array{2, 3, 4, 2});
  context.set_threads(5);
  CHECK(limits() == std::array{5, 3, 4, 5});
  own.set_threads(0);
  fixed.set_threads(6);
  fixed.set_threads(0);
  CHECK(limits() == std::array{5, 3, 5, 5});
  context = {};
  CHECK(limits() == std::array{5, 3, 5, 5});
}

TEST_CASE_METHOD(Fresh, "a call can be prepared without data and checks its operands when run") {
  const float* none = nullptr;
  const Prepared add = context.prepare_scatter(
      {none, {2}}, {static_cast<const std::int64_t*>(nullptr), {1}}, {none, {1}});
  Floats target{1, 2};
  const Floats value{10};
  add(target.data(), Indices{1}.data(), value.data());
  check_refused(KY_ERROR_INDEX, {"2"},
                [&] { add(target.data(), Indices{2}.data(), value.data()); });
  check_refused(KY_ERROR_VALUE, {"src"}, [&] { add(target.data(), Indices{1}.data()); });
  check_refused(KY_ERROR_VALUE, {"index"}, [&] { add(target.data(), nullptr, value.data()); });
  CHECK(ky_run(add.get(), nullptr, 3) == KY_ERROR_VALUE);
  CHECK(ky_run(nullptr, nullptr, 0) == KY_ERROR_VALUE);
  CHECK(target == Floats{1, 12});
}

TEST_CASE_METHOD(Fresh, "tensors and sized structs are read as the C interface promises") {
  Floats memory{1, 2, 3};
  const std::int64_t two = 2, one = 1, slot = 1;
  const float value = 10;
  ky_tensor target = ky_tensor_of(memory.data(), KY_F32, 1, &two, nullptr);
  target.byte_offset = sizeof(float);
  const ky_tensor index = ky_tensor_of(&slot, KY_I64, 1, &one, nullptr);
  const ky_tensor src = ky_tensor_of(&value, KY_F32, 0, nullptr, nullptr);
  const auto scatter = [&](const ky_tensor* into, const ky_scatter_options* options = nullptr) {
    check(ky_scatter(context.get(), into, &index, &src, options));
  };
  scatter(&target);
  const ky_scatter_options older{.size = offsetof(ky_scatter_options, axis), .reduce = 99};
  scatter(&target, &older);
  struct {
    ky_scatter_options known;
    std::int64_t added;
  } newer{{.size = sizeof newer}, 0};
  scatter(&target, &newer.known);
  CHECK(memory == Floats{1, 2, 33});

  newer.added = 1;
  check_refused(KY_ERROR_VALUE, {"options"}, [&] { scatter(&target, &newer.known); });
  const ky_scatter_options unsized{};
  check_refused(KY_ERROR_VALUE, {"size"}, [&] { scatter(&target, &unsized); });
  check_refused(KY_ERROR_VALUE, {"target"}, [&] { scatter(nullptr); });
  const auto refuses = [&](ky_status status, const std::function<void(ky_tensor&)>& spoil) {
    ky_tensor spoilt = target;
    spoil(spoilt);
    check_refused(status, {"target"}, [&] { scatter(&spoilt); });
  };
  refuses(KY_ERROR_VALUE, [](ky_tensor& t) { t.data = nullptr; });
  refuses(KY_ERROR_VALUE, [](ky_tensor& t) { t.shape = nullptr; });
  refuses(KY_ERROR_VALUE, [](ky_tensor& t) { t.ndim = KY_MAX_RANK + 1; });
  refuses(KY_ERROR_VALUE, [](ky_tensor& t) { t.ndim = -1; });
  refuses(KY_ERROR_VALUE, [](ky_tensor& t) { t.device.device_type = 99; });
  refuses(KY_ERROR_TYPE, [](ky_tensor& t) { t.dtype.bits = 8; });
  refuses(KY_ERROR_TYPE, [](ky_tensor& t) { t.dtype.lanes = 4; });
  CHECK(memory == Floats{1, 2, 33});
}

}  // namespace
}  // namespace ky::test
