// The estimates of the GEMM kernels that have a driver of their own. sdk/gemm_cost.hpp has their
// method. Each is for the busiest of the call's threads.
#pragma once

#include "sdk/gemm.hpp"

namespace ky::cpu {

/// What a kernel without a tile has in its `config`.
struct VectorRate {
  int lanes;
  double flops;  ///< of a tile on the same vectors
};

template <class T>
double estimate_small(const ky_call& call, const sdk::Microkernel<T>& tile, bool generated);

/// `width` is that of a patch.
double estimate_outer(const ky_call& call, std::int64_t width, bool by_depth);
double estimate_packed_rows(const ky_call& call, std::int64_t width);
double estimate_decoded_rows(const ky_call& call, std::int64_t width);
double estimate_dot(const ky_call* call);
double estimate_ordered_dot(const ky_call* call);

}  // namespace ky::cpu
