// A host that runs short of things. Each call must be right, or report the lack of memory and write
// nothing, and must work once the shortage is over.
//
//   starved allocations SUBJECT STEP   fails about each STEP-th allocation. SUBJECT is `start`,
//                                      `report`, `plugin`, `composed_lstm`, `wide_lstm` or an Op's
//                                      name
//   starved threads COUNT              may have only so many threads
//   starved address-space KIB          may map only so much more
#include <omp.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <thread>

#include "stress/problem.hpp"
#include "stress/scarcity.h"

namespace ky::test {
namespace {

/// Something to do in a child, with one allocation after another failing.
struct Task {
  std::string name;
  std::function<ky_status()> run;
  std::function<void(ky_status)> judge;
  std::function<void(long blocks_at_start)> finish;
  bool keeps_cache = true;
};

/// A child's exit status. 1 is `require`'s.
enum Outcome { kCoped = 2, kReported, kNothingFailed };

long failures_made = 0, errors_reported = 0;

void judge_status(ky_status status) {
  if (status != KY_ERROR_MEMORY) require_ok(status);
}

void require_no_scars(ky_context* context) {
  const std::string report = report_of(context);
  for (const char* scar : {R"("status":"rejected")", "failed verification", "was ignored"}) {
    require(report.find(scar) == std::string::npos, "a shortage leaves no mark", report.c_str());
  }
}

/// On a new thread, which has no scratch memory yet, and gives all of it back.
void on_new_thread(const std::function<void()>& body) { std::thread(body).join(); }

Outcome attempt(const Task& task, long successes, bool for_good, bool aligned_only) {
  const long blocks = live_blocks();
  Outcome outcome = kNothingFailed;
  on_new_thread([&] {
    fail_allocation(successes, for_good, aligned_only);
    const ky_status status = task.run();
    if (stop_failing()) outcome = status == KY_OK ? kCoped : kReported;
    task.judge(status);
    require_ok(task.run(), "after the shortage");
    task.judge(KY_OK);
  });
  task.finish(blocks);
  return outcome;
}

/// False if the task made no more than `successes` allocations.
bool fail_in_child(const Task& task, long successes, bool for_good, bool aligned_only) {
  if (!task.keeps_cache) std::filesystem::remove_all(std::getenv("KERNELYARD_CACHE_DIR"));
  const pid_t child = fork();
  if (child == 0) std::_Exit(attempt(task, successes, for_good, aligned_only));
  int status = 0;
  waitpid(child, &status, 0);
  const int outcome = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
  if (outcome == kNothingFailed) return false;
  const std::string subject = task.name + ", after " + std::to_string(successes) +
                              (aligned_only ? " aligned" : "") + " allocations" +
                              (for_good ? " and no more" : "");
  require(outcome == kCoped || outcome == kReported, "the host survives", subject.c_str());
  ++failures_made;
  errors_reported += outcome == kReported ? 1 : 0;
  return true;
}

/// Every `step`-th allocation fails alone, and a fifth as many along with all that follow.
void fail_in_turn(const Task& task, long step) {
  for (long successes = step / 2; fail_in_child(task, successes, false, false);) successes += step;
  for (long successes = step / 3; fail_in_child(task, successes, true, false);) {
    successes += 5 * step;
  }
}

/// Loading the plugins, and making the default context.
void starve_start(long step) {
  std::int32_t threads = 0;
  fail_in_turn({"start", [&] { return ky_get_threads(nullptr, &threads); }, judge_status,
                [](long) { require_no_scars(nullptr); }},
               step);
}

using Use = std::function<ky_status(ky_context*)>;

/// Starves `use` of a context that has met nothing yet; then the same with a cache that knows the
/// answers; and then a context that knows them itself.
void starve(const std::string& name, const char* pin, const Use& use,
            const std::function<void(ky_status)>& judge, long step, bool with_race = true) {
  const ky_options options{.size = sizeof options, .kernel = pin, .threads = 1};
  const auto open = [&](bool warm) {
    ky_context* context = nullptr;
    require_ok(ky_context_create(&options, &context));
    if (warm) on_new_thread([&] { require_ok(use(context), name.c_str()); });
    return context;
  };
  for (const std::string_view state : {"untuned", "cached", "warm"}) {
    if (state == "untuned" && !with_race) continue;
    ky_context* context = open(true);  // so that what the process keeps for good exists
    require_no_scars(context);
    ky_context_destroy(context);

    const long without_context = live_blocks();
    context = open(state == "warm");
    const long context_blocks = live_blocks() - without_context;
    const auto finish = [&](long blocks_at_start) {
      require_no_scars(context);
      ky_context_destroy(context);
      require(live_blocks() <= blocks_at_start - context_blocks, "nothing leaks");
    };
    const Task task{name + ", " + std::string(state), [&] { return use(context); }, judge, finish,
                    state != "untuned"};
    fail_in_turn(task, step);
    // Scratch memory is taken closest to the writes, so no step may leave it out.
    for (long successes = 0; state == "warm" && fail_in_child(task, successes, false, true);) {
      ++successes;
    }
    ky_context_destroy(context);
  }
}

ky_status write_reports(ky_context* parent) {
  const ky_options options{.size = sizeof options, .plugins = "scalar"};
  const std::array<std::int64_t, 1> one{1};
  const ky_tensor row = ky_tensor_of(nullptr, KY_I64, 1, one.data(), nullptr);
  ky_context* context = nullptr;
  ky_prepared* prepared = nullptr;
  char *explanation = nullptr, *report = nullptr;
  ky_status status = ky_context_derive(parent, &options, &context);
  if (status == KY_OK) status = ky_prepare_gather(context, &row, &row, &row, nullptr, &prepared);
  if (status == KY_OK) status = ky_prepared_explain(prepared, &explanation);
  if (status == KY_OK) status = ky_report(context, &report);
  ky_free(report);
  ky_free(explanation);
  ky_prepared_destroy(prepared);
  ky_context_destroy(context);
  return status;
}

/// Each direction needs more scratch memory than a thread keeps between calls.
void starve_wide_lstm() {
  constexpr std::int64_t kBatch = 140'000, kHidden = 16;
  using Shape = std::vector<std::int64_t>;
  const auto tensor = [](const float* data, const Shape& shape) {
    return ky_tensor_of(data, KY_F32, static_cast<std::int32_t>(shape.size()), shape.data(),
                        nullptr);
  };
  const std::vector<float> ones(kBatch, 1);
  const Shape by_input{4 * kHidden, 1}, by_state{4 * kHidden, kHidden};
  const std::array names{"weight_ih_l0", "weight_hh_l0", "weight_ih_l0_reverse",
                         "weight_hh_l0_reverse"};
  const std::array matrices{tensor(ones.data(), by_input), tensor(ones.data(), by_state),
                            tensor(ones.data(), by_input), tensor(ones.data(), by_state)};
  const ky_options pins{
      .size = sizeof pins, .kernel = "lstm_gates=scalar", .threads = 1, .tune = KY_OFF};
  ky_context* context = nullptr;
  ky_lstm_weights* weights = nullptr;
  require_ok(ky_context_create(&pins, &context));
  require_ok(ky_pack_lstm(context, names.data(), matrices.data(), 4, nullptr, &weights));

  constexpr std::int64_t kEach = 2 * kBatch * kHidden;
  std::vector<float> out(3 * kEach);
  const Shape inputs{1, kBatch, 1}, outputs{1, kBatch, 2 * kHidden}, states{2, kBatch, kHidden};
  const ky_tensor x = tensor(ones.data(), inputs), y = tensor(out.data(), outputs);
  const ky_tensor hn = tensor(&out[kEach], states), cn = tensor(&out[2 * kEach], states);
  const ky_lstm_options options{.size = sizeof options, .hn = &hn, .cn = &cn};
  const auto run = [&] { return ky_lstm(context, &y, &x, weights, &options); };
  on_new_thread([&] { require_ok(run()); });
  const std::vector<float> right = out, zeros(out.size());
  const auto judge = [&](ky_status status) {
    judge_status(status);
    const float* expected = status == KY_OK ? right.data() : zeros.data();
    require(std::memcmp(out.data(), expected, out.size() * sizeof(float)) == 0, "all or nothing");
  };
  std::memset(out.data(), 0, out.size() * sizeof(float));
  const Task task{"wide_lstm", run, judge, [](long) {}};
  for (long successes = 0; fail_in_child(task, successes, true, true);) ++successes;
}

void starve_allocations(const std::string& subject, long step) {
  if (subject == "start") starve_start(1 + step / 8);
  if (subject == "report") starve(subject, "", write_reports, judge_status, step, false);
  if (subject == "plugin") {
    const auto load = [](ky_context* context) { return ky_load_plugin(context, KY_SAMPLE_PLUGIN); };
    starve(subject, "", load, judge_status, 1 + step / 8);
  }
  if (subject == "wide_lstm") starve_wide_lstm();
  const bool composed = subject == "composed_lstm";
  for (const Op op : kOps) {
    if (subject != name_of(op) && !(composed && op == Op::lstm)) continue;
    // Large enough to need scratch memory and a stream's thread, where that takes no long race.
    const auto problem = Problem::make(op, op == Op::lstm ? Sizes{4, 33, 3} : Sizes{9, 40, 30});
    for (const Way way : kWays) {
      if (!problem->has(way)) continue;
      // The other ways, and the other forms of GEMM, have the same races.
      const bool own_race =
          (way == Way::direct || way == Way::packed) && (op == Op::gemm || op >= Op::scatter);
      starve(
          subject + ", " + name_of(way), composed ? "lstm_gates=scalar" : "",
          [&](ky_context* context) { return problem->run(context, way); },
          [&](ky_status status) { problem->judge(status); }, step, own_race);
    }
  }
  std::printf("%s: %ld failures, of which %ld were errors\n", subject.c_str(), failures_made,
              errors_reported);
  require(errors_reported > 0, "some failure comes back as an error", subject.c_str());
}

/// Eight threads for each product, whatever the machine and the tuner think of them.
ky_status make_threaded(ky_context** context) {
  const ky_options options{
      .size = sizeof options, .kernel = "gemm=scalar", .threads = 8, .tune = KY_OFF};
  return ky_context_create(&options, context);
}

constexpr Sizes kForThreads{192, 192, 96};

/// Five callers, so that some keep their workers and the others give theirs back. Prints how many
/// threads there were.
void starve_of_threads(int count) {
  constexpr int kCallers = 5;
  ky_context* context = nullptr;
  require_ok(make_threaded(&context));
  const auto problem = Problem::make(Op::gemm, kForThreads);
  const std::function<void(int)> call = [&](int later_callers) {
    limit_threads(count);
    problem->solve(context, Way::direct);
    problem->judge(problem->run(context, Way::streamed));
    if (later_callers == 0) std::printf("%d\n", live_threads());
    limit_threads(INT32_MAX);
    if (later_callers > 0) on_new_thread([&] { call(later_callers - 1); });
  };
  call(kCallers - 1);
  problem->solve(context, Way::streamed);
}

/// The main thread's stack can't grow once the address space is used up.
[[gnu::noinline]] void grow_stack() {
  std::array<volatile char, 1 << 20> room;
  for (volatile char& byte : room) byte = 0;
}

/// Prints how many calls failed.
void starve_of_address_space(long kib) {
  std::vector<std::unique_ptr<Problem>> problems;
  problems.reserve(kOps.size());
  for (const Op op : kOps) {
    problems.push_back(Problem::make(op, op == Op::gemm ? kForThreads : Sizes{4, 33, 3}));
  }
  grow_stack();
  long pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  rlimit ample{};
  getrlimit(RLIMIT_AS, &ample);
  const rlimit tight{static_cast<rlim_t>(pages * getpagesize() + (kib << 10)), ample.rlim_max};
  require(setrlimit(RLIMIT_AS, &tight) == 0, "the address space can be limited");

  ky_context* context = nullptr;
  const ky_status made = make_threaded(&context);
  judge_status(made);
  int failures = made != KY_OK ? 1 : 0;
  for (std::size_t i = 0; made == KY_OK && i < problems.size() * kWays.size(); ++i) {
    Problem& problem = *problems[i / kWays.size()];
    const ky_status status = problem.run(context, kWays[i % kWays.size()]);
    problem.judge(status);
    failures += status != KY_OK ? 1 : 0;
  }

  setrlimit(RLIMIT_AS, &ample);
  if (made != KY_OK) require_ok(make_threaded(&context));
  for (const auto& problem : problems) problem->solve(context, Way::streamed);
  require_no_scars(context);
  std::printf("%d\n", failures);
}

}  // namespace
}  // namespace ky::test

int main(int argc, char** argv) {
  using namespace ky::test;
  require(argc >= 3, "there is a shortage and its measure");
  require(omp_get_num_procs() > 0, "OpenMP has started");  // LLVM's can't do so without memory
  const std::string shortage = argv[1];
  if (shortage == "threads") {
    starve_of_threads(std::stoi(argv[2]));
  } else if (shortage == "address-space") {
    starve_of_address_space(std::stol(argv[2]));
  } else {
    require(shortage == "allocations" && argc == 4, "the shortage is known");
    starve_allocations(argv[2], std::stol(argv[3]));
  }
}
