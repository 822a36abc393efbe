// The rogues' gallery, and the helper process that keeps it out of the host.
#include <unistd.h>

#include "plugins/shell.hpp"
#include "support/emulation.hpp"

namespace ky::test {
namespace {

constexpr const char* kLogged = "ROGUE_LOG=$PWD/log";
constexpr const char* kImpatient = "KERNELYARD_ISOLATE_SECONDS=1";

struct Rogue {
  const char* name;
  const char* reason;
};

TEST_CASE_METHOD(Shell, "each rogue is rejected with its reason and fails the check") {
  const Rogue bad = GENERATE(values<Rogue>({
      {"edge", "failed verification on m=1 n=7 k=1 (f32): c[0, 0, 6] is "},
      {"reads_c", "read its old value"},
      {"hasty", "failed verification on m=1 n=1 k=5 (f32): c[0, 0, 0] is "},
      {"overrun", "crashed on m=1 n=1 k=1 (f32): Segmentation fault, at a guard page"},
      {"overread", "at a guard page"},
      {"tall_tile", "failed verification"},
      {"quitter", "called exit on m=1"},
      {"crash_in", "crashed while loading: Segmentation fault"},
      {"crash_out", "crashed at exit: Aborted"},
      {"mute", "does not export ky_plugin_entry"},
      {"orphan", "cannot be loaded: librogue_parent.so: cannot open"},
      {"impostor", "repeats the name scalar"},
  }));
  CAPTURE(bad.name);
  CHECK_THAT(verdict(rogue(bad.name)), contains("rejected: ") && contains(bad.reason));
  CHECK_THAT(output_of(kernelyard + "check " + rogue(bad.name), 1),
             contains(bad.reason) && contains("FAILED"));
}

TEST_CASE_METHOD(Shell, "a plugin that hangs is timed out afresh each time") {
  CHECK_THAT(verdict(rogue("looper"), kImpatient), contains("rejected: ") && contains("timed out"));
  const std::string environment = std::string(kLogged) + " " + kImpatient;
  CHECK_THAT(verdict(rogue("stuck"), environment), contains("timed out while loading"));
  CHECK_THAT(output_of(environment + kernelyard + "check " + rogue("stuck"), 1),
             contains("timed out"));
  CHECK(run("ls cache/verdicts/*").status != 0);
}

TEST_CASE_METHOD(Shell, "no rogue enters a race and the host goes on") {
  (void)output_of("cp -r " + quote(KY_GALLERY) + " all && rm all/stuck.so all/looper.so");
  for (const char* tune : {"off", "on"}) {
    const Json choice = json(kernelyard + "explain gemm 9x15x40 --plugin-path all --tune " + tune);
    CHECK_NOTHROW(find_by(choice["candidates"], "plugin", "honest"));
    for (const Json& candidate : choice["candidates"]) {
      CHECK_THAT(" honest scalar avx2 avx512 neon ",
                 contains(" " + field(candidate, "/plugin") + " "));
    }
  }
}

TEST_CASE_METHOD(Shell, "without isolation a wrong kernel is caught in the host and never wins") {
  const std::string name = GENERATE("edge", "reads_c", "hasty", "overrun");
  for (const char* tune : {"off", "on"}) {
    const Json choice = json("KERNELYARD_ISOLATE=0" + kernelyard + "explain gemm 9x16x40 --tune " +
                             tune + " --plugin-path " + rogue(name));
    CHECK(field(choice, "/plugin") != name);
    CHECK_THAT(field(find_by(choice["candidates"], "plugin", name), "/rejected"),
               contains("failed verification"));
  }
  CHECK(run("ls cache/verdicts/*").status != 0);
}

TEST_CASE_METHOD(Shell, "a verdict is kept until the file changes") {
  const auto loads = [&](const char* expected) {
    write("log", "");
    CHECK_THAT(verdict("plugin.so", kLogged), contains(expected));
    return std::ranges::count(read("log"), '\n');
  };
  (void)output_of("cp " + rogue("honest") + " plugin.so");
  CHECK(loads("loaded") == 2);
  CHECK(loads("loaded") == 1);
  (void)output_of("cp -p " + rogue("edge") + " plugin.so");
  CHECK(loads("rejected") == 1);
  CHECK(loads("failed verification") == 0);

  // A rejection that has lost its reason is no pass.
  (void)output_of("sed -i '3,$d' cache/verdicts/edge-*");
  CHECK(loads("failed verification") == 1);
}

TEST_CASE_METHOD(Shell, "a missing library is looked for again") {
  CHECK_THAT(verdict(rogue("orphan")), contains("rejected: "));
  CHECK(verdict(rogue("orphan"), "LD_LIBRARY_PATH=$(dirname " + quote(KY_PARENT) + ")") ==
        "loaded: ");
}

/// A plugin that is as right as the librogue_parent.so that it finds, in `first` or else in
/// `second`.
struct Dependent : Shell {
  Dependent() {
    (void)output_of("mkdir first && cp -r $(dirname " + quote(KY_PARENT) + ") second && cp " +
                    quote(KY_PARENT) + " second/librogue_right.so");
  }

  void put(const std::string& library, const std::string& folder) const {
    (void)output_of("mkdir -p " + folder + " && cp -p second/librogue_" + library + ".so " +
                    folder + "/librogue_parent.so");
  }

  std::string name = GENERATE("linker", "loader"), plugin = "second/" + name + ".so";
  std::string search = " LD_LIBRARY_PATH=$PWD/first:$PWD/second ";
};

TEST_CASE_METHOD(Dependent, "a verdict is kept until a library that the plugin uses changes") {
  const auto loads = [&](const char* expected) {
    write("log", "");
    CHECK_THAT(verdict(plugin, kLogged + search), contains(expected));
    return std::ranges::count(read("log"), '\n');
  };
  CHECK(loads("loaded") == 2);
  CHECK(loads("loaded") == 1);
  put("wrong", "second");
  CHECK(loads("failed verification") == 1);
  CHECK(loads("failed verification") == 0);
  put("right", "second");
  CHECK(loads("loaded") == 2);

  put("crashing", "first");
  CHECK(loads("Segmentation fault") == 1);
  put("right", "first");
  CHECK(loads("loaded") == 2);

  put("wrong", "third");
  search = " LD_LIBRARY_PATH=$PWD/third:$PWD/first:$PWD/second ";
  CHECK(loads("failed verification") == 1);
}

TEST_CASE_METHOD(Dependent, "the tuning cache does not vouch for a plugin whose library changed") {
  const bool isolated = GENERATE(false, true);
  const std::string explain = "KERNELYARD_ISOLATE=" + std::to_string(int{isolated}) + search +
                              kernelyard + "explain gemm 9x16x40 --threads 1 --plugins " + name +
                              " --plugin-path " + plugin;
  CHECK(field(json(explain), "/source") == "measured");
  CHECK(field(json(explain), "/source") == "cache");
  put("wrong", "second");
  const Finished refused = run(explain);
  CHECK(refused.status != 0);
  CHECK_THAT(refused.err, contains("failed verification"));
}

TEST_CASE_METHOD(Shell, "the helper inherits no preloaded library and needs nothing of the host") {
  if (is_emulated())
    return skip("under qemu every program has a preloaded library, to start others");
  const std::string preload = " LD_PRELOAD=" + quote(KY_PARENT);
  CHECK(verdict(rogue("honest"), kLogged + preload) == "loaded: ");
  CHECK(read("log") == "plain\npreloaded\n");

  const std::string awkward = "KERNELYARD_CACHE_DIR=/dev/null/cache env --ignore-signal=CHLD";
  CHECK(verdict(rogue("honest"), "exec <&-; " + awkward) == "loaded: ");
  CHECK_THAT(verdict(rogue("crash_in"), awkward), contains("Segmentation fault"));
}

TEST_CASE_METHOD(Shell, "without the helper an outside plugin is rejected with the way round") {
  (void)output_of("mkdir lib bin && cp -a " + quote(KY_BUILD) + "/lib/libkernelyard.so* lib && cp" +
                  kernelyard + "bin");
  const std::string report = " bin/kernelyard report --plugin-path " + rogue("honest");
  CHECK_THAT(field(json(report), "/plugins/0/reason"),
             contains("did not start") && contains("KERNELYARD_ISOLATE=0"));
  CHECK(field(json("KERNELYARD_ISOLATE=0" + report), "/plugins/0/status") == "loaded");
}

TEST_CASE_METHOD(Shell, "a privileged host ignores the paths in its environment") {
  if (is_emulated()) return skip("the set-gid bit does nothing for a program that qemu-user loads");
  if (geteuid() != 0 ||
      run("cp $(command -v id) id && chgrp 65534 id && chmod g+s id && ./id -g").out != "65534\n") {
    return skip("making a set-gid program needs root, and a folder that honours the bit");
  }
  const std::string host = "KERNELYARD_PLUGIN_PATH=" + rogue("honest") + " ./host " +
                           quote(KY_BUILD "/lib/libkernelyard.so.0");
  CHECK_THAT(output_of("cp " + quote(KY_DLOPEN_HOST) + " host && " + host),
             contains("honest") && contains(cache()));
  CHECK_THAT(output_of("chgrp 65534 host && chmod g+s host && " + host),
             contains("scalar") && !contains("honest") && !contains(cache()));
}

TEST_CASE_METHOD(Shell, "check counts problems and races the winner") {
  const Json result = json(kernelyard + "check " + rogue("honest") + " gemm 32x32x32");
  CHECK(result["passed"] == true);
  const Json& kernel = result["kernels"].at(0);
  CHECK(kernel["problems"] > 100);
  CHECK(field(kernel, "/speed/label") == "gemm 32x32x32");
  CHECK(field(kernel, "/speed/winner/plugin") != "honest");
  CHECK(kernel["speed"]["winner"]["seconds"] > 0);
  CHECK(run(kernelyard + "check absent.so").status == 2);
}

}  // namespace
}  // namespace ky::test
