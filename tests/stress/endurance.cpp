// Long runs, which must not make the process grow.
#include <dirent.h>

#include <cmath>
#include <cstdio>
#include <random>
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

/// Chooses a kernel for a product that is never run, and so may be of any size.
void choose_for(int64_t batch, int64_t m, int64_t n, int64_t k) {
  const std::array c_shape{batch, m, n}, a_shape{batch, m, k}, b_shape{batch, k, n};
  const auto tensor = [](auto& shape) { return ky_tensor_of(nullptr, KY_F32, 3, &shape[0], {}); };
  const ky_tensor c = tensor(c_shape), a = tensor(a_shape), b = tensor(b_shape);
  ky_prepared* prepared = nullptr;
  require_ok(ky_prepare_gemm(nullptr, &c, &a, &b, 1, 0, nullptr, &prepared));
  ky_prepared_destroy(prepared);
}

}  // namespace

void mixed_calls(int count) {
  std::vector<std::unique_ptr<Problem>> problems;
  for (const Op op : kOps) {
    for (const Sizes sizes : {Sizes{2, 4, 1}, {3, 9, 2}}) {
      problems.push_back(Problem::make(op, sizes));
    }
  }
  const auto large = Problem::make(Op::gemm, {96, 96, 96});
  constexpr int kCallsInRound = 500;
  const auto round = [&](int number) {
    for (int i = 0; i < kCallsInRound; ++i) {
      problems[i % problems.size()]->solve(nullptr, kWays[i / problems.size() % kWays.size()]);
      if (i % 100 == 0) make_mistakes();
    }
    use_and_discard(*problems[0], *large);
    if (number % 16 == 0) report_of(nullptr);
  };
  for (int number = 0; number < 3; ++number) round(number);
  const Holdings warm;
  for (int number = 0; number < count / kCallsInRound; ++number) round(number);
  warm.require_no_growth_beyond(1024);
}

void varied_shapes(int count) {
  std::mt19937 engine;
  const auto size_up_to = [&](double most) {
    return std::lround(std::pow(most, static_cast<double>(engine()) / std::mt19937::max()));
  };
  const auto meet = [&](int shapes) {
    for (int i = 0; i < shapes; ++i) {
      choose_for(size_up_to(1e3), size_up_to(1e5), size_up_to(1e5), size_up_to(1e5));
      if (i % 32 != 0) continue;
      Problem::make(kOps[engine() % kOps.size()], {size_up_to(20), size_up_to(20), size_up_to(20)})
          ->solve(nullptr, kWays[engine() % kWays.size()]);
    }
  };
  meet(10'000);
  const Holdings full;
  meet(count);
  full.require_no_growth_beyond(8 << 20);  // the latest 1,024 classes come and go

  // A class that is chosen anew moves to the end of the report's list.
  const auto choices_after = [](int m) {
    choose_for(4096, m, 5, 5);
    return report_of(nullptr);
  };
  for (const int m : {2, 3, 2}) choose_for(4096, m, 5, 5);
  const std::string before = choices_after(3);
  require(choices_after(2) == before, "a full table still keeps the latest classes");
}

}  // namespace ky::test
