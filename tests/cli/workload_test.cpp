// The parts that the command line and the benchmarks build problems from.
#include <algorithm>
#include <cmath>
#include <set>
#include <vector>

#include "support/catch.hpp"
#include "workload/agreement.hpp"
#include "workload/index_pattern.hpp"
#include "workload/race.hpp"
#include "workload/units.hpp"

using Nodes = std::vector<std::int32_t>;

TEST_CASE("a synthetic index keeps its promises") {
  const auto slots_of = [](const workload::IndexPattern& pattern) {
    const workload::Array index = make_index(KY_I32, 300, 1000, pattern);
    return Nodes(index.data<std::int32_t>(), index.data<std::int32_t>() + 300);
  };
  const auto distinct = [](const Nodes& slots) {
    return std::set(slots.begin(), slots.end()).size();
  };
  CHECK(distinct(slots_of({.unique = true})) == 300);
  CHECK(distinct(slots_of({workload::Skew::single})) == 1);
  CHECK(distinct(slots_of({workload::Skew::skewed})) < distinct(slots_of({})) / 2);
  const Nodes sorted = slots_of({workload::Skew::skewed, workload::Locality::near, false, true});
  CHECK(std::ranges::is_sorted(sorted));
  CHECK(sorted.front() >= 0);
  CHECK(sorted.back() < 1000);
}

TEST_CASE("an array covers negative strides, and converts half types") {
  const workload::Array reversed(KY_F16, {3, 2}, {-4, 1});
  CHECK(reversed.bytes().size() == 20);
  reversed.set(-8, -1.5);
  CHECK(reversed.data<std::uint16_t>()[-8] == 0xBE00);
  CHECK(reversed.get(-8) == -1.5);
  reversed.poison();
  CHECK(std::isnan(reversed.get(1)));
}

TEST_CASE("results agree only as far as their kernels were free to differ") {
  const workload::Problem scatter = make_row_scatter(
      workload::make_index(KY_I64, 100, 4, {workload::Skew::single}), 4, 1, KY_F32);
  const workload::Array a(KY_F32, {4}), b(KY_F32, {4});
  CHECK(results_agree(scatter, a, b));
  b.set(2, 1e-5);
  CHECK(!results_agree(scatter, a, b));
  CHECK(results_agree(scatter, a, b, {.scatter_order = true}));
  b.set(2, 1e-3);
  CHECK(!results_agree(scatter, a, b, {.scatter_order = true}));

  const workload::Gemm gemm = workload::make_gemm({1, 2, 2, 256}, KY_F16);
  const workload::Array other = gemm.c.clone();
  other.set(3, 0.02);
  CHECK(!results_agree(gemm, gemm.c, other));
  CHECK(results_agree(gemm, gemm.c, other, {.half_accumulate = true}));
  other.poison();
  CHECK(!results_agree(gemm, gemm.c, other, {.half_accumulate = true}));
}

TEST_CASE("an LSTM's work counts each layer and direction, and no step past a length") {
  const workload::LstmShape shape{
      .steps = 4, .batch = 2, .input = 3, .hidden = 5, .layers = 2, .bidirectional = true};
  const double each_step = 2 * 2 * 20 * ((3 + 5) + (10 + 5));
  CHECK(work_of(make_lstm(shape, KY_F32)).flops == 8 * each_step);
  const workload::Lstm ragged = make_lstm(shape, KY_F32, true);
  CHECK(ragged.lengths.get(1) < 4);
  CHECK(work_of(ragged).flops == (4 + ragged.lengths.get(1)) * each_step);
}

TEST_CASE("samples give a median, a spread and ratios by round") {
  const workload::Samples slow{{8, 2, 4, 100, 6}}, fast{{4, 2, 1}};
  CHECK(slow.median() == 6);
  CHECK(slow.spread() == 4.0 / 6);
  CHECK(combine(slow, fast, std::divides()).values == std::vector<double>{2, 1, 4});
  CHECK(workload::format_seconds(0.00125) == "1.25 ms");
  CHECK(workload::format_seconds(999.9e-9) == "1.00 us");
  CHECK(workload::format_rate({2e9, 1}, 0.1) == "20.0 GFLOP/s");
}
