// One unit's step, in the order of operations that `reproducible` documents.
#pragma once

#include <kernelyard/detail/lstm_cell.hpp>

#include "cuda/gemm/block.hpp"

namespace ky::cuda::lstm {

/// Takes the gates i, f, g and o. Updates `c`, and gives h.
__device__ inline float advance_cell(const Pack<float, 4>& gates, float& c) {
  const auto cell =
      detail::LstmCell<gemm::Scalar<float>>::after(c, [&](int n) { return gates[n]; });
  c = cell.c;
  return cell.h;
}

}  // namespace ky::cuda::lstm
