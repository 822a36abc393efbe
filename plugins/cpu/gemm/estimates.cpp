#include "cpu/gemm/estimates.hpp"

#include "cpu/gemm/columns.hpp"
#include "cpu/gemm/generated/tiling.hpp"
#include "sdk/gemm_cost.hpp"

namespace ky::cpu {
namespace {

using namespace sdk;

/// The busiest thread's part, as share_columns deals them out.
struct ColumnShare {
  double items, m, n, k;
  double vector_slot, lanes;
  double reading;  ///< the seconds that B takes to come, for each item

  ColumnShare(const ky_call& call, int64_t unit, int64_t depth_parts = 1) {
    const auto& p = problem_of<ky_gemm_problem>(&call);
    const auto& rate = config_of<VectorRate>(&call);
    const int64_t threads = call.threads / depth_parts, batch_parts = std::min(p.batch, threads);
    items = real(divide_up(p.batch, batch_parts));
    m = real(p.m);
    n = real(share(p.n, 0, threads / batch_parts, unit).size());
    k = real(divide_up(p.k, depth_parts));
    lanes = rate.lanes;
    vector_slot = 2 * lanes / rate.flops;
    const double bytes = n * k * real(size_of(detail::type_of_b(p)));
    reading = bytes * seconds_per_byte(*call.host, items * bytes);
  }
};

}  // namespace

template <class T>
double estimate_small(const ky_call& call, const Microkernel<T>& tile, bool generated) {
  const auto& p = problem_of<ky_gemm_problem>(&call);
  const int64_t m = std::min(round_up(divide_up(p.m, divide_up(call.threads, p.batch)), 12), p.m);
  const double items = real(divide_up(p.batch, call.threads)), k = real(p.k);
  const double b_bytes = k * real(p.n) * sizeof(T),
               bytes = b_bytes + real(m) * real(p.k + p.n) * sizeof(T);
  const TileGrid<T> grid(tile, m, p.n, p.a.col == 1);
  const bool copies = p.b.col != 1 && p.n > 1 && p.packed == 0, in_place = !copies && p.packed == 0;
  double per_step = 1.09 * grid.per_step, per_visit = 0.97 * grid.per_visit() + 4e-9 * grid.count;
  double copying = copies ? packing_seconds(tile, p.n, p.k, true) + 100e-9 : 0;
  if (generated) {
    BlockShape block = BlockShape::of<T>(p, detail::sums_in_lanes(p));
    block.rows = std::min<int64_t>(m, 48);
    per_step = Tiling(block, tile.lanes * sizeof(T)).slots * grid.slot * real(m) / real(block.rows);
    per_step *= 1.1;
    per_visit = 0.9e-9 * grid.vectors;
    copying = copies ? 0.7 * packing_seconds(tile, p.n, p.k, true) : 0;
    if (block.in_lanes) {
      per_step *= sizeof(T) / 64.0;
      per_visit = 1.2e-9 * real(m) * real(p.n);
      copying = 0.5e-9 * k * real(p.a.col != 1 ? p.m : p.b.row != 1 ? p.n : 0);
    }
  }
  double slowness =
      in_place ? slowness_in_place(*call.host, b_bytes, p.b.row * int64_t{sizeof(T)}) : 1;
  // Tiles that go down the rows of a large operand use a line of each, and the hardware lags.
  if (in_place && p.b.col == 1 && b_bytes > real(call.host->l2_bytes) / 2) slowness *= 1.3;
  if (p.a.col != 1 && real(m) * k * sizeof(T) > real(call.host->l1_bytes) / 2) slowness *= 1.35;
  const double moving = 1.3 * bytes * seconds_per_byte(*call.host, items * bytes);
  return 33e-9 + items * (overlapped(per_step * k * slowness + per_visit, moving) + copying);
}

template double estimate_small(const ky_call&, const Microkernel<float>&, bool);
template double estimate_small(const ky_call&, const Microkernel<double>&, bool);

double estimate_packed_rows(const ky_call& call, int64_t width) {
  const ColumnShare s(call, 4 * width);
  const double vectors = std::ceil(s.n / real(width)) * real(width) / s.lanes;
  const double visits = vectors * (2.2e-9 * s.m + 8e-9 * std::ceil(s.m / 6));
  return 150e-9 + visits +
         overlapped(s.k * vectors * std::max(1.2 * s.m + 0.5, 3.5) * s.vector_slot,
                    0.9 * s.reading);
}

double estimate_decoded_rows(const ky_call& call, int64_t width) {
  const ColumnShare s(call, 64);
  const double vectors = std::ceil(s.n / real(width)) * real(width) / s.lanes;
  return 200e-9 + s.m * (0.2e-9 * s.k + 3e-9 * vectors) +
         s.k * vectors * (1.02 * s.m + 1.5) * s.vector_slot;
}

double estimate_outer(const ky_call& call, int64_t width, bool by_depth) {
  const ColumnShare s(call, width, by_depth ? call.threads : 1);
  const double patches = std::ceil(s.n / real(width)), vectors = patches * real(width) / s.lanes;
  const double edges = std::fmod(s.n, real(width)) > 0 ? 9.9e-9 : 0;
  const double spills = std::max(0.0, 1 - real(call.host->l1_bytes) / (4 * s.m * s.n));  // the sums
  const double computing =
      (s.k + 13) * (vectors * ((1.4 + 0.12 * spills) * s.m + 2.2) * s.vector_slot + 4e-9 + edges);
  const double finishing = 1e-9 * (49 + 110 * patches + (by_depth ? 1500 : 0));
  const double turning = problem_of<ky_gemm_problem>(&call).c.col != 1 ? 8e-9 * s.n : 0;
  return s.items * (overlapped(computing, 0.87 * s.reading) + finishing + turning);
}

double estimate_dot(const ky_call* call) {
  const FewRows oriented(*call, nullptr, sums_columns_in_lanes(*call));
  const ColumnShare s(oriented.call, 12);
  const ky_gemm_problem& p = oriented.problem;
  const double moving = 0.5e-9 * (p.a.col != 1 ? s.m * s.k : 0) + 8e-9 * (p.c.col != 1 ? s.n : 0);
  const double computing =
      s.n * (std::ceil(s.k / s.lanes) + 2.3) * (2.1 * s.m + 1.1) * s.vector_slot;
  return 46e-9 + s.items * (overlapped(computing, 0.71 * s.reading) + moving + 33e-9);
}

double estimate_ordered_dot(const ky_call* call) {
  const ColumnShare s(*call, config_of<VectorRate>(call).lanes);
  const double rows = s.m > 2 ? 4 : s.m, odd_steps = std::fmod(s.k, 16);
  const double computing = std::ceil(s.n / s.lanes) *
                           ((s.k + 8) * (rows + 6) + 2.9 * s.lanes * (odd_steps + 2 * rows)) *
                           s.vector_slot;
  return 46e-9 + s.items * (overlapped(computing, s.reading) + 33e-9);
}

}  // namespace ky::cpu
