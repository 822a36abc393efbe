// A Reduction's twin for means, and for sums of a half type that may be long. It has kernels of its
// own, because it takes several times the registers.
#pragma once

#include <kernelyard/detail/long_sum.hpp>

#include "cuda/index/updates.hpp"

namespace ky::cuda {

template <class T, int Width>
struct LongReduction {
  using W = Wide<T>;
  using Stored = Pack<T, Width>;

  detail::LongSum<W> sums[Width];
  unsigned terms = 0;

  static bool is_needed(const Updates<T>& u) {
    return u.reduce == KY_REDUCE_MEAN || u.box.axis >= detail::terms_per_run(type_of<T>, u.reduce);
  }

  __device__ static LongReduction at(const Updates<T>& u, Place slot) {
    LongReduction result;
    if (!u.exclude_self) result.take(u.reduce, load_pack<Width>(u.target.at(slot)), 1, -1);
    return result;
  }

  __device__ void take(ky_reduce reduce, const Stored& stored, W weight, int /*position*/) {
    const int64_t run = detail::terms_per_run(type_of<T>, reduce);
#pragma unroll
    for (int i = 0; i < Width; ++i) sums[i].add(product_of(weight, static_cast<W>(stored[i])), run);
    ++terms;
  }

  __device__ void absorb(ky_reduce /*reduce*/, const LongReduction& later) {
#pragma unroll
    for (int i = 0; i < Width; ++i) sums[i].add(later.sums[i]);
    terms += later.terms;
  }

  __device__ void store(const Updates<T>& u, Place slot) const {
    Stored result;
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      result[i] = static_cast<T>(u.reduce == KY_REDUCE_MEAN ? sums[i].mean() : sums[i].total());
    }
    *reinterpret_cast<Stored*>(u.target.at(slot)) = result;
  }
};

}  // namespace ky::cuda
