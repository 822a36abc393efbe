// What only shows from outside a process: older CPUs, the cache on disk, thread limits and forks.
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "support/catch.hpp"
#include "support/emulation.hpp"
#include "support/report.hpp"
#include "support/sandbox.hpp"
#include "support/sanitizer.hpp"

namespace ky::test {
namespace {

namespace fs = std::filesystem;

struct Probe : Sandbox {
  /// The report after a scenario of probe.cpp. `prefix` holds variables, or a launcher.
  [[nodiscard]] Json report(const std::string& scenario, const std::string& prefix = "") const {
    const Finished probe = run(prefix + " " + quote(KY_PROBE) + " " + scenario);
    INFO(probe.err);
    REQUIRE(probe.status == 0);
    return Json::parse(probe.out);
  }

  [[nodiscard]] std::string threads(const std::string& prefix) const {
    const Json limit = report("nothing", prefix).at("threads");
    return field(limit, "/count") + " by " + field(limit, "/limited_by");
  }

  /// How many threads a plain process gets, or 0 if a quota or a binding already holds it back.
  [[nodiscard]] int free_cpus() const {
    const Json limit = report("nothing").at("threads");
    return limit.at("count") == sysconf(_SC_NPROCESSORS_ONLN) ? limit.at("count").get<int>() : 0;
  }

  [[nodiscard]] std::vector<std::string> cache_files() const {
    std::vector<std::string> names;
    for (const fs::path& file : fs::recursive_directory_iterator(cache())) {
      if (file.extension() == ".json") names.push_back(file.lexically_relative(path("")));
    }
    return names;
  }
};

constexpr const char* kNeedsTwoCpus = "needs all of a machine with at least 2 CPUs";

/// The value of `key` in each choice, if they all agree.
std::string in_all_choices(const Json& report, const std::string& key) {
  std::string first = field(report, "/choices/0/" + key);
  for (const Json& choice : report.at("choices")) {
    if (field(choice, "/" + key) != first) return report.at("choices").dump();
  }
  return first;
}

std::string status_of(const Json& report, const std::string& plugin) {
  return field(find_by(report.at("plugins"), "name", plugin), "/status");
}

TEST_CASE_METHOD(Probe, "the same binaries run scalar on Nehalem and AVX2 on Haswell") {
  if (kSanitized) return skip("qemu-user can't map a sanitizer's terabytes of shadow memory");
  if (!fs::exists(KY_PLUGINS "/avx2.so") || run("command -v qemu-x86_64").status != 0) {
    return skip("needs a build for x86-64, and qemu-x86_64 from the package qemu-user");
  }
  const Json nehalem = report("work", "QEMU_CPU=Nehalem qemu-x86_64");
  CHECK(in_all_choices(nehalem, "plugin") == "scalar");
  CHECK(status_of(nehalem, "avx2") == "unavailable");
  CHECK(status_of(nehalem, "avx512") == "unavailable");

  // Emulated vectors are slow, so the estimates decide here and not the clock.
  const Json haswell = report("work", "KERNELYARD_TUNE=0 QEMU_CPU=Haswell qemu-x86_64");
  CHECK(field(find_by(haswell.at("choices"), "op", "gemm"), "/plugin") == "avx2");
  CHECK(status_of(haswell, "avx512") == "unavailable");
  CHECK(in_all_choices(haswell, "source") == "estimate");  // Nehalem's timings don't apply
  CHECK(in_all_choices(report("work", "KERNELYARD_PLUGINS=avx2 QEMU_CPU=Haswell qemu-x86_64"),
                       "plugin") == "avx2");
}

TEST_CASE_METHOD(Probe, "a second process uses the cache without timing anything") {
  const Json first = report("prepared"), second = report("prepared");
  CHECK(in_all_choices(first, "source") == "measured");
  CHECK(in_all_choices(second, "source") == "cache");
  CHECK(field(second, "/tuning/races") == "0");
  for (const Json& choice : first.at("choices"))
    CHECK(find_by(second.at("choices"), "op", choice.at("op")).at("kernel") == choice.at("kernel"));
  CHECK(report("nothing").at("cache").at("choices").size() == first.at("choices").size());
  CHECK(in_all_choices(report("prepared", "KERNELYARD_NUM_THREADS=999"), "source") == "measured");
}

TEST_CASE_METHOD(Probe, "a damaged or foreign cache costs a note and one more race") {
  (void)report("prepared");
  const int damage = GENERATE(0, 1, 2, 3);
  for (const std::string& name : cache_files()) {
    const std::string text = read(name);
    write(name, std::array<std::string, 4>{text.substr(0, text.size() / 2), "", "[1, \"\xff\"]",
                                           R"({"schema": 999})"}[damage]);
  }
  const Json after = report("prepared");
  CHECK(in_all_choices(after, "source") == "measured");
  CHECK_THAT(field(after, "/notes"), contains(cache()));
  if (damage < 3) CHECK(in_all_choices(report("prepared"), "source") == "cache");
}

TEST_CASE_METHOD(Probe, "a cache that cannot be written costs a note") {
  if (GENERATE(false, true)) {
    write("cache", "a file in the folder's place");
  } else {
    REQUIRE(run("mkdir -m 555 cache").status == 0);
  }
  const Json after = report("unprivileged");
  CHECK(in_all_choices(after, "source") == "measured");
  CHECK_THAT(field(after, "/notes"), contains(cache()));
}

TEST_CASE_METHOD(Probe, "processes that start together leave a sound cache") {
  const Finished crowd = run("seq 6 | xargs -P 6 -I{} " + quote(KY_PROBE) + " prepared");
  CHECK(crowd.status == 0);
  CHECK(field(report("prepared"), "/notes") == "[]");
  CHECK(in_all_choices(report("prepared"), "source") == "cache");
}

TEST_CASE_METHOD(Probe, "the cache follows XDG_CACHE_HOME and then HOME") {
  const std::string plain = "env -u KERNELYARD_CACHE_DIR -u XDG_CACHE_HOME ";
  const std::string home = plain + "HOME=" + quote(path("home"));
  CHECK(field(report("prepared", home), "/cache/path") == path("home/.cache/kernelyard"));
  CHECK(field(report("prepared", home + " XDG_CACHE_HOME=" + quote(path("xdg"))), "/cache/path") ==
        path("xdg/kernelyard"));
  CHECK(in_all_choices(report("prepared", plain + "-u HOME"), "source") == "measured");
}

TEST_CASE_METHOD(Probe, "what a short process has learnt from its own calls reaches the next") {
  CHECK(field(report("brief"), "/tuning/races") == "0");
  CHECK_NOTHROW(find_by(report("work").at("choices"), "source", "cache"));
}

TEST_CASE_METHOD(Probe, "a junk or truncated plugin costs a line in the report") {
  write("plugins/junk.so", "not a library");
  write("plugins/empty.so", "");
  REQUIRE(run("mkfifo plugins/pipe.so && head -c 5000 " + quote(KY_PLUGINS "/scalar.so") +
              " > plugins/cut.so")
              .status == 0);
  const Json after = report("work", "KERNELYARD_PLUGIN_PATH=" + quote(path("plugins")));
  for (const char* name : {"junk", "empty", "pipe", "cut"}) {
    CHECK(status_of(after, name) == "rejected");
    CHECK_FALSE(field(find_by(after.at("plugins"), "name", name), "/reason").empty());
  }
}

TEST_CASE_METHOD(Probe, "the working directory is never searched for plugins") {
  fs::copy_file(KY_SAMPLE_PLUGINS "/sample.so", path("sample.so"));
  const Json relative = report("nothing", "KERNELYARD_PLUGIN_PATH=:.:sample.so:");
  CHECK_THROWS(find_by(relative.at("plugins"), "name", "sample"));
  CHECK(status_of(report("nothing", "KERNELYARD_PLUGIN_PATH=$PWD"), "sample") == "loaded");
}

TEST_CASE_METHOD(Probe, "a setting without effect costs a line on standard error and a note") {
  const auto [setting, word] = GENERATE(table<std::string, std::string>(
      {{"KERNELYARD_HOME=/opt", "KERNELYARD_HOME is not"},
       {"KERNELYARD_REPO=/opt", "KERNELYARD_REPO is not"},
       {"KERNELYARD_PLUGIN_PATH=$PWD/absent", "absent on the plugin path cannot be found"},
       {"KERNELYARD_PLUGIN_PATH=.", "is not absolute"}}));
  const Finished probe = run("KERNELYARD_PEERS=/opt kernelyard_ROOT=/opt KERNELYARD_ROOT=/opt " +
                             setting + " " + quote(KY_PROBE) + " nothing");
  REQUIRE(probe.status == 0);
  CHECK_THAT(probe.err, contains(word));
  CHECK(std::ranges::count(probe.err, '\n') == 1);
  const Json notes = Json::parse(probe.out).at("notes");
  CHECK(notes.size() == 1);
  CHECK_THAT(notes.dump(), contains(word));
}

TEST_CASE_METHOD(Probe, "the library is silent unless asked to log or to write its report") {
  CHECK(run(quote(KY_PROBE) + " work").err == "");
  const Finished loud =
      run("echo $$ > pid; KERNELYARD_VERBOSE=1 KERNELYARD_REPORT=report-%p.json exec " +
          quote(KY_PROBE) + " work");
  const Json written =
      Json::parse(read("report-" + std::to_string(std::stoi(read("pid"))) + ".json"));
  REQUIRE(written.at("choices").size() == 2);
  for (const Json& choice : written.at("choices")) {
    CHECK_THAT(loud.err, contains(field(choice, "/kernel")));
  }
}

TEST_CASE_METHOD(Probe, "the thread limit follows affinity and variables and ranks") {
  const int cpus = free_cpus();
  if (cpus < 2) return skip(kNeedsTwoCpus);
  const std::string all = std::to_string(cpus);
  CHECK(threads("taskset -c 0") == "1 by affinity");
  CHECK(threads("OMP_PROC_BIND=true") == all + " by affinity");
  CHECK(threads("OMP_PROC_BIND=true taskset -c 0") == "1 by affinity");
  CHECK(threads("OMP_NUM_THREADS=1") == "1 by OMP_NUM_THREADS");
  CHECK(threads("SLURM_CPUS_ON_NODE=1") == "1 by ranks");
  CHECK(threads("OMP_NUM_THREADS=1000") == all + " by affinity");
  CHECK(threads("KERNELYARD_NUM_THREADS=5 OMP_NUM_THREADS=1 taskset -c 0") ==
        "5 by KERNELYARD_NUM_THREADS");
  for (const std::string ranks :
       {"LOCAL_WORLD_SIZE=2", "OMPI_COMM_WORLD_LOCAL_SIZE=2", "MPI_LOCALNRANKS=2"}) {
    CHECK(threads(ranks) == std::to_string(cpus / 2) + " by ranks");
    CHECK(threads(ranks + " taskset -c 0") == "1 by affinity");
  }
}

TEST_CASE_METHOD(Probe, "the thread limit follows cgroup v1 and v2 quotas") {
  const int cpus = free_cpus();
  if (cpus < 2) return skip(kNeedsTwoCpus);
  // In a private mount namespace, the probe finds these files in place of the kernel's.
  write("cgroup", "");
  write("mountinfo", "");
  write("enter.sh",
        "mount --bind cgroup /proc/$$/cgroup && "
        "mount --bind mountinfo /proc/$$/mountinfo && exec \"$@\"");
  const std::string enter = "unshare --map-root-user --mount sh enter.sh";
  if (run(enter + " true").status != 0) return skip("private mount namespaces are not allowed");
  const std::string unlimited = std::to_string(cpus) + " by affinity";

  write("cgroup", "0::/jobs/ours\n");
  write("mountinfo", "30 20 0:26 / " + path("v2") + " rw shared:4 - cgroup2 cgroup2 rw\n");
  write("v2/jobs/ours/cpu.max", "max 100000\n");
  CHECK(threads(enter) == unlimited);
  write("v2/jobs/cpu.max", "50000 100000\n");
  CHECK(threads(enter) == "1 by cgroup");
  CHECK(threads("KERNELYARD_NUM_THREADS=2 " + enter) == "2 by KERNELYARD_NUM_THREADS");

  write("cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n");
  write("mountinfo",
        "31 20 0:27 /docker/abc " + path("v1") + " rw - cgroup cgroup rw,cpu,cpuacct\n");
  write("v1/cpu.cfs_period_us", "100000\n");
  write("v1/cpu.cfs_quota_us", "-1\n");
  CHECK(threads(enter) == unlimited);
  write("v1/cpu.cfs_quota_us", "100000\n");
  CHECK(threads(enter) == "1 by cgroup");
}

TEST_CASE_METHOD(Probe, "small work wakes no thread") {
  CHECK(in_all_choices(report("small", "KERNELYARD_NUM_THREADS=8"), "threads") == "1");
}

TEST_CASE_METHOD(Probe, "the warm path allocates nothing") {
  (void)report("warm", "KERNELYARD_TUNE=off");
  // Calls that are slow, as under emulation, soon pay for verifying another kernel. That allocates.
  (void)report("warm-between-turns");
}

TEST_CASE_METHOD(Probe, "calls work inside the host's OpenMP region") { (void)report("openmp"); }

TEST_CASE_METHOD(Probe, "calls work in a forked child") { (void)report("fork"); }

TEST_CASE_METHOD(Probe, "calls work in a child forked while another thread tunes") {
  if (kSanitized || is_emulated()) return skip(kForkHangs);
  (void)report("fork-while-tuning");
}

TEST_CASE_METHOD(Probe, "calls work in a child that first loads the library after the fork") {
  if (is_emulated())
    return skip("qemu-user hides the flag in /proc/self/stat that tells of a fork");
  const Finished host = run("KERNELYARD_NUM_THREADS=2 OMP_NUM_THREADS=2 KERNELYARD_TUNE=0 " +
                            quote(KY_LATE_LOADER) + " " + quote(KY_CORE));
  CHECK(host.out == "the child's product is right, on threads\n");
}

TEST_CASE_METHOD(Probe, "calls work in an exit handler") { (void)report("at-exit"); }

TEST_CASE_METHOD(Probe, "workers adopt the caller's floating-point mode") {
  (void)report("float-mode");
}

TEST_CASE_METHOD(Probe, "concurrent callers do not multiply the threads") {
  (void)report("concurrent");
}

TEST_CASE_METHOD(Probe, "libraries export their interface and nothing else") {
  const std::string exports = "nm --dynamic --defined-only --format=just-symbols ";
  const std::string declared = "sed -nE 's/^KY_API [^(]*(ky_[a-z0-9_]+)\\(.*/\\1/p' ";
  const std::string interface =
      run("cd " + quote(KY_HEADERS) + " && " + declared + "kernelyard.h adopt.h op.h | sort").out;
  CHECK_THAT(interface, contains("ky_sgemm\n"));
  const std::string but_helper = " | grep -vx ky_private_helper_main";
  CHECK(run(exports + quote(KY_CORE) + " | grep ^[^A-Z] | cut -d@ -f1 | sort" + but_helper).out ==
        interface);

  for (const fs::path& plugin : fs::directory_iterator(KY_PLUGINS)) {
    if (plugin.extension() != ".so") continue;
    INFO(plugin);
    CHECK(run(exports + quote(plugin)).out == "ky_plugin_entry\n");
    const std::string needs = run("readelf --dynamic " + quote(plugin) + " | grep NEEDED").out;
    CHECK_THAT(needs, !contains("kernelyard") && !contains("omp"));
  }
}

}  // namespace
}  // namespace ky::test
