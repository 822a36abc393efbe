// A host program for tests that need a process of their own: `probe SCENARIO` acts one out on the
// default context and prints the report. A wrong result ends it with status 1 and the reason.
#include <linux/capability.h>
#include <omp.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cfenv>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <kernelyard/kernelyard.hpp>
#include <latch>
#include <map>
#include <thread>
#include <vector>

#include "process/allocation_count.h"
#include "support/emulation.hpp"
#include "support/sanitizer.hpp"

namespace {

using Floats = std::vector<float>;

void require(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "probe: expected that %s\n", what);
  std::_Exit(1);
}

std::ptrdiff_t thread_count() {
  const auto all = std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  // qemu has a thread of its own, and ThreadSanitizer starts one along with the program's second.
  const bool has_guest = ky::test::is_emulated() || (ky::test::kThreadSanitizer && all > 1);
  return all - (has_guest ? 1 : 0);
}

/// A product of ones, and a scatter of ones that hits each row twice.
struct Work {
  std::int64_t n;
  Floats ones = Floats(2 * n * n, 1), out = Floats(n * n);
  std::vector<std::int64_t> index = std::vector<std::int64_t>(2 * n);
  ky::Tensor square{ones.data(), {n, n}}, rows{ones.data(), {2 * n, n}}, result{out.data(), {n, n}};

  explicit Work(std::int64_t side) : n(side) {
    for (std::int64_t i = 0; i < 2 * n; ++i) index[i] = i % n;
  }

  void run(const ky::Context& context = {}) {
    context.gemm(result, square, square);
    context.scatter(result, ky::Tensor(index), rows);
    require(std::ranges::count(out, n + 2) == n * n, "the results are right");
  }
};

constexpr std::int64_t kSmall = 12, kLarge = 320;

/// Threads whatever the machine and the tuner think of them.
ky::Context threaded() {
  return ky::Context().with({.kernel = "gemm=scalar", .threads = 2, .tune = KY_OFF});
}

void in_child(const std::function<void()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    body();
    std::_Exit(0);
  }
  int status = -1;
  require(waitpid(child, &status, 0) == child && status == 0, "the child succeeds");
}

void prepared_work() {
  Work work(3 * kSmall);
  static_cast<void>(ky::Context().prepare_gemm(work.result, work.square, work.square));
  static_cast<void>(ky::Context().prepare_scatter(work.result, ky::Tensor(work.index), work.rows));
  work.run();
}

/// Ends as soon as another kernel has had a turn.
void brief_use() {
  Work work(3 * kSmall);
  const auto has_runner_up = [] {
    return ky::Context().report().find(R"("gain")") != std::string::npos;
  };
  while (!has_runner_up()) {
    for (int i = 0; i < 100; ++i) work.run();
  }
}

void small_work() {
  Work(kSmall).run();
  require(thread_count() == 1, "small work starts no thread");
}

void without_privileges() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> none{};
  require(syscall(SYS_capset, &header, none.data()) == 0, "capabilities can be dropped");
  prepared_work();
}

/// Of the `passes` that follow the first, one must allocate nothing.
void warm_calls(int passes) {
  for (const std::int64_t side : {kSmall, kLarge}) {
    const ky::Context context = ky::Context().with({.threads = 1});
    Work work(side);
    const ky::Packed packed = context.pack_matrix(work.square);
    const ky::Prepared prepared = context.prepare_gemm(work.result, work.square, packed);
    const auto calls = [&] {
      work.run(context);
      prepared(work.out.data(), work.ones.data());
      context.gather(work.rows, work.result, ky::Tensor(work.index));
      std::ranges::fill(work.ones, 1);
    };
    const auto one_liners = [&] {
      float* out = work.out.data();
      const float* in = work.ones.data();
      ky::check(ky_sgemm(nullptr, 0, 0, 4, 4, 4, 1, in, 4, in, 4, 0, out, 4));
      ky::check(ky_scatter_add_f32(nullptr, out, side, work.index.data(), in, side, 0));
    };
    const auto allocates = [&] {
      const long before = allocation_count();
      calls();
      one_liners();
      return allocation_count() != before;
    };
    require(allocates(), "allocations are being counted");
    int pass = 0;
    while (pass < passes && allocates()) ++pass;
    require(pass < passes, "warm calls allocate nothing");
  }
}

void inside_openmp() {
  const ky::Context context = threaded();
  omp_set_max_active_levels(2);
#pragma omp parallel num_threads(3)
  {
    Work(kLarge).run(context);
    if (omp_get_thread_num() == 1) Work(kLarge / 2).run();  // alone, so no barrier may bind to ours
#pragma omp barrier
    require(thread_count() == 3, "a call inside a region starts no thread");
  }
}

void after_fork() {
  const ky::Context context = threaded();
  Work work(kLarge);
  work.run(context);
  require(thread_count() == 2, "large work uses the threads that it is given");
  const ky::Prepared prepared = context.prepare_gemm(work.result, work.square, work.square);
  in_child([&] {
    work.run(context);
    work.run();
    prepared(work.out.data(), work.ones.data(), work.ones.data());
  });
  work.run(context);
}

void fork_while_tuning() {
  std::atomic<bool> done = false;
  const std::jthread tuner([&] {
    while (!done) Work(kLarge / 4).run(ky::Context({.tune = KY_TUNE_FORCE}));
  });
  for (int i = 0; i < 20; ++i) in_child([] { Work(kSmall).run(); });
  done = true;
}

void float_mode() {
  const ky::Context context = threaded();
  Work work(kLarge);
  work.run(context);  // The workers exist before the mode changes, so they don't inherit it.
  const Floats tiny(work.out.size(), 1e-20F);
  const auto add_tiny = [&](int mode) {
    std::ranges::fill(work.out, 1);
    std::fesetround(mode);
    context.gemm(work.result, {tiny.data(), {kLarge, kLarge}}, work.square, {.beta = 1});
    std::fesetround(FE_TONEAREST);
  };
  add_tiny(FE_UPWARD);
  require(thread_count() == 2 && std::ranges::min(work.out) > 1, "every worker rounds upward");
#pragma omp parallel num_threads(2)
  require(std::fegetround() == FE_TONEAREST, "the host's workers get their own mode back");
  add_tiny(FE_TONEAREST);
  require(std::ranges::max(work.out) == 1, "every worker rounds to nearest again");
}

void concurrent_callers() {
  constexpr int kCallers = 12;
  const ky::Context context = threaded();
  std::latch finished(kCallers), counted(1);
  std::vector<std::jthread> callers;
  callers.reserve(kCallers);
  for (int caller = 0; caller < kCallers; ++caller) {
    callers.emplace_back([&] {
      for (int i = 0; i < 5; ++i) Work(kLarge).run(context);
      finished.count_down();
      counted.wait();
    });
  }
  finished.wait();
  require(thread_count() - 1 - kCallers < kCallers / 2, "callers don't each get their own workers");
  counted.count_down();
}

void at_exit() {
  std::atexit([] { Work(kLarge / 4).run(); });
  Work(kLarge / 4).run();
}

}  // namespace

int main(int argc, char** argv) {
  require(thread_count() == 1, "loading the library starts no thread");
  const std::map<std::string, void (*)()> scenarios = {
      {"nothing", [] {}},
      {"work", [] { Work(3 * kSmall).run(); }},
      {"prepared", prepared_work},
      {"brief", brief_use},
      {"small", small_work},
      {"unprivileged", without_privileges},
      {"warm", [] { warm_calls(1); }},
      {"warm-between-turns", [] { warm_calls(20); }},
      {"openmp", inside_openmp},
      {"fork", after_fork},
      {"fork-while-tuning", fork_while_tuning},
      {"float-mode", float_mode},
      {"concurrent", concurrent_callers},
      {"at-exit", at_exit}};
  require(argc == 2 && scenarios.contains(argv[1]), "the argument names a scenario");
  scenarios.at(argv[1])();
  std::puts(ky::Context().report().c_str());
}
