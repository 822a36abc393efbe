// The library under crowds, deaths, shortages and long runs. Every answer is right or a clear
// error, nothing hangs, and the cache still opens. KY_TEST_STRESS=full asks for the long form of
// each test.
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "support/catch.hpp"
#include "support/emulation.hpp"
#include "support/report.hpp"
#include "support/sandbox.hpp"
#include "support/sanitizer.hpp"

namespace ky::test {
namespace {

namespace fs = std::filesystem;
using std::to_string;

int scaled(int quick, int full) {
  const char* form = std::getenv("KY_TEST_STRESS");
  return form != nullptr && form == std::string("full") ? full : quick;
}

std::string host(const std::string& scenario, int number) {
  return quote(KY_HOST) + " " + scenario + " " + to_string(number);
}

std::string tune(int first, int count) { return host("tune", first) + " " + to_string(count); }

struct Stress : Sandbox {
  /// What a command prints. It must succeed.
  std::string succeed(const std::string& command) const {  // NOLINT(*-nodiscard)
    const Finished finished = run(command);
    CAPTURE(command, finished.err);
    REQUIRE(finished.status == 0);
    return finished.out;
  }

  [[nodiscard]] Json report(const std::string& command) const {
    return Json::parse(succeed(command));
  }

  [[nodiscard]] int count_files(const std::string& folder, const std::string& pattern) const {
    return std::stoi(succeed("find " + folder + " -type f -name " + quote(pattern) + " | wc -l"));
  }

  /// Every file of the cache can be read, and what a process adds to it serves the next one.
  void check_cache(int problems) const {
    CHECK(field(report(tune(0, problems)), "/notes") == "[]");
    const Json next = report(tune(0, problems));
    CHECK(field(next, "/tuning/races") == "0");
    CHECK(std::ssize(next.at("cache").at("choices")) == count_files("cache", "*.json"));
  }
};

// Crowds

TEST_CASE_METHOD(Stress, "64 threads make their first calls at once") {
  for (int round = 0; round < scaled(2, 20); ++round) {
    if (round % 2 == 0) fs::remove_all(cache());
    CHECK(field(report("KERNELYARD_NUM_THREADS=4 " + host("first-calls", 64)), "/notes") == "[]");
  }
  check_cache(9);
}

TEST_CASE_METHOD(Stress, "the calls of 64 threads tune their classes and keep their bits") {
  for (int round = 0; round < scaled(1, 10); ++round) {
    fs::remove_all(cache());
    // In such a crowd a call seldom gets all the threads that it asks for, and then doesn't count.
    const Json tuned = report("KERNELYARD_NUM_THREADS=1 " + host("turns", 64));
    CHECK(field(tuned, "/notes") == "[]");
    CHECK(tuned.at("choices").size() == 5);
    CHECK(tuned.at("tuning").at("turns") >= 3);
  }
  check_cache(9);
}

TEST_CASE_METHOD(Stress, "16 processes tune into one cache while some are killed") {
  const int problems = scaled(27, 200);
  // Those that are to die start further down the list, so that something is left for them to tune.
  std::string crowd, statuses;
  for (int i = 0; i < 16; ++i) {
    const std::string command = i % 4 == 1   ? host("die-in-write", 1000 * i)
                                : i % 4 == 3 ? host("die-in-race", 1000 * i)
                                             : tune(0, problems);
    crowd +=
        "(" + command + " >report-" + to_string(i) + "; echo $? >status-" + to_string(i) + ") &";
  }
  for (int round = 0; round < scaled(1, 5); ++round) {
    fs::remove_all(cache());
    const Finished finished = run(crowd + " wait");
    for (int i = 0; i < 16; ++i) {
      CAPTURE(i, finished.err);
      REQUIRE(read("status-" + to_string(i)) == (i % 2 == 1 ? "137\n" : "0\n"));
      if (i % 2 == 0) CHECK(field(Json::parse(read("report-" + to_string(i))), "/notes") == "[]");
    }
    CHECK(count_files("cache -size +0", "*.tmp") >= 4);
    check_cache(problems + 9);
  }
}

TEST_CASE_METHOD(Stress, "the host forks again and again while its threads tune") {
  if (kSanitized || is_emulated()) return skip(kForkHangs);
  for (int round = 0; round < scaled(2, 15); ++round) {
    CHECK(field(report("KERNELYARD_NUM_THREADS=3 " + host("forks", 18)), "/notes") == "[]");
  }
  check_cache(9);
}

TEST_CASE_METHOD(Stress, "ranks under mpirun share the cores and one cache") {
  if (run("mpirun --version | grep -q 'Open MPI'").status != 0) {
    return skip("needs Open MPI's mpirun, from the package openmpi-bin");
  }
  const std::string binding = GENERATE("none", "core:overload-allowed,if-supported",
                                       "socket:overload-allowed,if-supported");
  const int ranks = scaled(2, 6);
  CAPTURE(binding);
  succeed(
      "OMPI_MCA_plm=isolated OMPI_MCA_oob_tcp_if_include=lo KERNELYARD_REPORT=rank-%p.json "
      "mpirun --allow-run-as-root --oversubscribe -n " +
      to_string(ranks) + " --bind-to " + binding + " " + host("first-calls", 1) + " >/dev/null");

  REQUIRE(count_files(".", "rank-*.json") == ranks);
  int threads = 0;
  for (const fs::path& file : fs::directory_iterator(path(""))) {
    if (file.extension() != ".json") continue;
    const Json rank = Json::parse(read(file.filename()));
    threads += rank.at("threads").at("count").get<int>();
    CHECK(field(rank, "/cache/path") == cache());
    CHECK(field(rank, "/notes") == "[]");
  }
  CHECK(threads <= std::max<long>(ranks, sysconf(_SC_NPROCESSORS_ONLN)));
  check_cache(9);
}

TEST_CASE_METHOD(Stress, "ranks that are bound to one socket share its cores") {
  // In a private mount namespace, the node has twice the CPUs that the rank is bound to.
  const int cpus = report(tune(0, 0)).at("threads").at("count");
  write("cgroup", "0::/\n");
  write("mountinfo", "30 20 0:26 / " + path("node") + " rw - cgroup2 cgroup2 rw\n");
  write("node/cpuset.cpus.effective", "1-" + to_string(2 * cpus) + "\n");
  const std::string enter =
      "unshare --map-root-user --mount sh -c 'mount --bind cgroup /proc/$$/cgroup && "
      "mount --bind mountinfo /proc/$$/mountinfo && exec \"$@\"' - ";
  if (cpus < 2 || run(enter + "true").status != 0) {
    return skip("needs 2 CPUs, and the right to make a private mount namespace");
  }
  const Json rank = report("OMPI_COMM_WORLD_LOCAL_SIZE=4 " + enter + tune(0, 0));
  CHECK(rank.at("threads") == Json{{"count", cpus / 2}, {"limited_by", "ranks"}});
}

// A full disk

/// The folder `disk` holds one file, `old`, and has no room for more. It is a file system of its
/// own where the user may mount one. In any case, a limit on the size of files has the same effect.
struct FullDisk : Stress {
  bool mounted = GENERATE(false, true);
  std::string no_room = mounted ? "No space left on device" : "File too large";

  [[nodiscard]] bool can_be_had() const {
#ifdef __clang__
    const bool others_write = true;
#else
    const bool others_write = is_emulated();
#endif
    if (mounted ? fill_and_run("true").status == 0 : !others_write) return true;
    skip(mounted ? "no file system can be mounted here; a limit on file sizes is tried"
                 : "libomp and qemu die under a limit on file sizes; a full file system is tried");
    return false;
  }

  /// Runs a command in `disk`, and keeps what is then there in `after`.
  [[nodiscard]] Finished fill_and_run(const std::string& command) const {
    // The output goes through pipes, which have no limit.
    write("full.sh", std::string("set -e -o pipefail; rm -rf disk after; mkdir disk\n") +
                         (mounted ? "mount -t tmpfs -o nr_blocks=1 full disk\n" : "") +
                         "cd disk; echo kept >old; trap 'cp -r . ../after' EXIT\n{ " +
                         (mounted ? "" : "prlimit --fsize=0 ") + "env " + command +
                         " 2>&1 >&3 | cat >&2; } 3>&1 | cat\n");
    return run(mounted ? "unshare --map-root-user --mount bash full.sh" : "bash full.sh");
  }

  void check_nothing_was_written() const {
    CHECK(succeed("find after -type f ! -name '*.lock'") == "after/old\n");
    CHECK(read("after/old") == "kept\n");
  }
};

TEST_CASE_METHOD(FullDisk, "a full disk costs the cache a note and the report a message") {
  if (!can_be_had()) return;
  const Finished finished = fill_and_run(
      "KERNELYARD_CACHE_DIR=cache KERNELYARD_REPORT=old KERNELYARD_PLUGIN_PATH=" KY_SAMPLE_PLUGIN
      " " +
      tune(0, 9));
  CHECK_THAT(finished.err, contains("KERNELYARD_REPORT") && contains(no_room));
  REQUIRE(finished.status == 0);
  const Json during = Json::parse(finished.out);
  CHECK_THAT(field(during, "/notes/0"), contains("disk/cache") && contains(no_room));
  CHECK_NOTHROW(find_by(during.at("choices"), "source", "measured"));
  CHECK(field(find_by(during.at("plugins"), "name", "sample"), "/status") == "loaded");
  check_nothing_was_written();
  fs::rename(path("after/cache"), cache());
  check_cache(9);
}

TEST_CASE_METHOD(FullDisk, "a full disk fails a command and leaves its files as they were") {
  if (!can_be_had()) return;
  for (const char* command : {" report --html old", " report --html new", " new-plugin mine"}) {
    CAPTURE(command);
    const Finished finished = fill_and_run(quote(KY_CLI) + command);
    CHECK((finished.status == 1 || finished.status == 2));
    CHECK_THAT(finished.err, contains("cannot write") && contains(no_room));
    check_nothing_was_written();
    CHECK_FALSE(fs::exists(path("after/mine")));
  }
  const Finished printing = run(quote(KY_CLI) + " report --json >/dev/full");
  CHECK(printing.status == 1);
  CHECK_THAT(printing.err, contains("cannot write"));
}

TEST_CASE_METHOD(FullDisk, "a full disk costs Vulkan only its file of pipelines") {
  if (*KY_LAVAPIPE == '\0') return skip("needs the Vulkan plugin and mesa-vulkan-drivers");
  if (!can_be_had()) return;
  const Finished finished =
      fill_and_run("VK_ICD_FILENAMES=" KY_LAVAPIPE
                   " MESA_SHADER_CACHE_DISABLE=true NODEVICE_SELECT=1 "
                   "KERNELYARD_CACHE_DIR=cache KERNELYARD_PLUGINS=vulkan KERNELYARD_TUNE=0 " +
                   tune(1, 1));
  CAPTURE(finished.err);
  REQUIRE(finished.status == 0);
  CHECK(field(Json::parse(finished.out), "/choices/0/plugin") == "vulkan");
  CHECK(fs::is_directory(path("after/cache/drivers")));
  check_nothing_was_written();
}

// Shortages of memory and threads

struct Starved : Stress {
  static constexpr const char* kNeedsAllocator = "a sanitizer's allocator can't be made to fail";

  void fail_allocations(std::initializer_list<const char*> subjects) const {
    if (kSanitized) return skip(kNeedsAllocator);
    const auto command = [step = to_string(scaled(199, 1))](const std::string& subject) {
      return quote(KY_STARVED) + " allocations " + subject + " " + step;
    };
    for (const char* subject : subjects) std::fputs(succeed(command(subject)).c_str(), stdout);
  }

  [[nodiscard]] int starve(const std::string& shortage, int measure) const {
    return std::stoi(succeed(quote(KY_STARVED) + " " + shortage + " " + to_string(measure)));
  }
};

TEST_CASE_METHOD(Starved,
                 "each allocation fails in turn in contexts and plugins and reports and choices") {
  fail_allocations({"start", "plugin", "report", "choose"});
}

TEST_CASE_METHOD(Starved, "each allocation fails in turn in direct calls") {
  fail_allocations({"direct", "one_liner"});
}

TEST_CASE_METHOD(Starved, "each allocation fails in turn in prepared calls") {
  fail_allocations({"prepared"});
}

TEST_CASE_METHOD(Starved, "each allocation fails in turn in streamed calls") {
  fail_allocations({"streamed"});
}

TEST_CASE_METHOD(Starved, "each allocation fails in turn in composed calls") {
  fail_allocations({"composed"});
}

TEST_CASE_METHOD(Starved, "calls make do with the threads that the system allows") {
  if (kSanitized) return skip(kNeedsAllocator);
  const bool on_openmp = GENERATE(false, true);
  setenv("OMP_NUM_THREADS", on_openmp ? "8" : "1", 1);
  for (int most = 1; most < 48; most += scaled(9, 1)) CHECK(starve("threads", most) <= most + 5);
  CHECK(starve("threads", 1000) >= 5 + (on_openmp ? 2 : 1) * 7);
}

TEST_CASE_METHOD(Starved, "calls are right or fail cleanly when the address space runs out") {
  if (kSanitized || is_emulated()) return skip("sanitizers and qemu-user can't have it limited");
  // This also leaves a verdict on the example plugin, whose helper would inherit a limit.
  CHECK(starve("address-space", 0) > 0);
  for (int kib = 64; kib < 400'000; kib += kib * scaled(150, 5) / 100) {
    (void)starve("address-space", kib);
  }
  CHECK(starve("address-space", 4'000'000) == 0);
}

// Long runs

/// The blocks that glibc keeps at hand for each thread would count as being in use.
constexpr const char* kExactHeap = "GLIBC_TUNABLES=glibc.malloc.tcache_count=0 ";

TEST_CASE_METHOD(Stress, "mixed calls leak nothing") {
  succeed(kExactHeap +
          ("KERNELYARD_NUM_THREADS=1 " + host("mixed-calls", scaled(30'000, 1'000'000))));
}

TEST_CASE_METHOD(Stress, "the process and its report stay bounded under endlessly varied shapes") {
  const Json after = report("KERNELYARD_TUNE=0 " + host("varied-shapes", scaled(6'000, 100'000)));
  CHECK(after.at("choices").size() > 900);
  CHECK(after.at("choices").size() <= 1024);
}

TEST_CASE_METHOD(Stress,
                 "the cache stays bounded and drops what old builds and killed writers left") {
  succeed(tune(0, 1));
  write("litter.sh", R"(set -e; cd cache; mkdir -p drivers verdicts; cpu=$(echo cpu-*)
    litter() { seq -f "$1" "$2" | xargs touch -d '2 hours ago'; }
    litter $cpu/old-%g.json 4200; litter tuning-host%g.lock 300; litter verdicts/%g.txt 1100
    for folder in $cpu drivers verdicts .; do litter $folder/stale%g.tmp 3; done
    touch $cpu/fresh.tmp)");
  succeed("sh litter.sh");
  succeed("KERNELYARD_PLUGIN_PATH=" KY_SAMPLE_PLUGIN " " + tune(0, 0));
  CHECK(count_files("cache/verdicts", "*") <= 1024);

  // One write in 16 or so tidies up.
  int tuned = 0;
  for (; tuned < 2000 && count_files("cache", "*.json") > 4096; tuned += 18) {
    succeed(tune(tuned, 18) + " >/dev/null");
  }
  CHECK(count_files("cache", "old-*") < 3072);
  CHECK(count_files("cache", "*.lock") <= 256);
  CHECK(count_files("cache -mindepth 2", "stale*") == 0);
  CHECK(count_files("cache", "fresh.tmp") == 1);
  CHECK(count_files("cache -maxdepth 1", "stale*") == 3);  // the folder may hold the user's files
  CHECK(field(report(tune(0, 1)), "/tuning/races") == "0");

  if (scaled(0, 1) == 0) return;
  succeed(tune(tuned, 9000) + " >/dev/null");
  CHECK(count_files("cache", "old-*") == 0);
  CHECK(count_files("cache", "*.json") < 4096 + 400);
}

}  // namespace
}  // namespace ky::test
