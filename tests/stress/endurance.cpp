// Long runs, which must not make the process grow.
#include <dirent.h>

#include <cstdio>
#include <nlohmann/json.hpp>
#include <thread>

#include "stress/problem.hpp"
#include "stress/scenarios.hpp"
#include "support/heap.hpp"

namespace ky::test {
namespace {

using std::int64_t;

/// What the process holds.
struct Holdings {
  int64_t heap = heap_bytes();
  int files = 0;

  Holdings() {
    DIR* folder = opendir("/proc/self/fd");
    while (readdir(folder) != nullptr) ++files;
    closedir(folder);
  }

  void require_no_growth_beyond(int64_t bytes) const {
    const Holdings later;
    std::fprintf(stderr, "the heap went from %ld to %ld bytes\n", heap, later.heap);
    require(later.heap <= heap + bytes, "the heap stops growing");
    require(later.files == files, "no file is left open");
  }
};

void make_mistakes() {
  std::array<float, 2> target{}, values{};
  const std::array<int64_t, 2> index{0, 2};
  require(ky_scatter_add_f32(nullptr, target.data(), 2, index.data(), values.data(), 2, 0) ==
              KY_ERROR_INDEX,
          "a bad index is an error");
  const ky_options options{.size = sizeof options, .kernel = "no such pin"};
  ky_context* context = nullptr;
  require(ky_context_derive(nullptr, &options, &context) == KY_ERROR_VALUE, "a bad pin is one too");
}

/// Has a thread, a stream's thread and contexts come and go.
void use_and_discard(Problem& small, Problem& large) {
  std::thread([&] { large.solve(nullptr, Way::streamed); }).join();
  const ky_options options{.size = sizeof options, .reproducible = KY_ON};
  ky_context *own = nullptr, *derived = nullptr;
  require_ok(ky_context_create(nullptr, &own));
  require_ok(ky_context_derive(own, &options, &derived));
  ky_context_destroy(own);
  small.solve(derived, Way::prepared);
  ky_context_destroy(derived);
}

}  // namespace

void mixed_calls(int count) {
  std::vector<Problem> problems;
  const int kinds = 3 * static_cast<int>(operations_in(nullptr).size());
  problems.reserve(kinds);
  for (int i = 0; i < kinds; ++i) problems.push_back(Problem::numbered(i, 6));
  Problem small = Problem::product("2x4x1"), large = Problem::product();
  constexpr int kCallsInRound = 500;
  const auto round = [&](int number) {
    for (int i = 0; i < kCallsInRound; ++i) {
      problems[i % problems.size()].solve(nullptr, kWays[i / problems.size() % kWays.size()]);
      if (i % 10 == 0) small.solve(nullptr, Way::one_liner);
      if (i % 100 == 0) make_mistakes();
    }
    use_and_discard(problems[number % problems.size()], large);
    if (number % 16 == 0) report_of(nullptr);
  };
  for (int number = 0; number < kinds; ++number) round(number);
  const Holdings warm;
  for (int number = 0; number < count / kCallsInRound; ++number) round(number);
  // The tuner still learns a little. A leak in each round would take 32 bytes or more.
  warm.require_no_growth_beyond(1024 + count / kCallsInRound);
}

void varied_shapes(int count) {
  std::minstd_rand random;
  const std::vector<const ky_op*> operations = operations_in(nullptr);
  const auto meet = [&](int shapes) {
    for (int i = 0; i < shapes; ++i) {
      // Products have enough classes to fill the tables. Others may refuse some sizes.
      require_ok(choose_for("gemm", resized("1x", 1e3, random) + resized("1x2x3", 1e5, random)));
      if (i % 8 != 0) continue;
      const ky_op& op = *operations[random() % operations.size()];
      const ky_status status = choose_for(op.name, resized(samples_of(op)[0], 1e4, random));
      if (status != KY_ERROR_VALUE) require_ok(status, op.name);
      if (i % 32 == 0) Problem::numbered(random() % 4096, 20).solve(nullptr, kWays[random() % 3]);
    }
  };
  meet(10'000);
  const Holdings full;
  meet(count);
  full.require_no_growth_beyond(8 << 20);  // the latest 1,024 classes come and go

  // A class that is chosen anew moves to the end of the report's list. Only that order is compared,
  // as each report measures the machine's ceiling again.
  const auto choices_after = [](int m) {
    require_ok(choose_for("gemm", "4096x" + std::to_string(m) + "x5x5"));
    const auto report = nlohmann::json::parse(report_of(nullptr));
    std::string order;
    for (const auto& choice : report.at("choices")) order += choice.at("problem").dump();
    return order;
  };
  for (const int m : {2, 3, 2}) choices_after(m);
  const std::string before = choices_after(3);
  require(choices_after(2) == before, "a full table still keeps the latest classes");
}

}  // namespace ky::test
