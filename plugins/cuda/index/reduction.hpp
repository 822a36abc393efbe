// The running result of one slot, for `Width` neighbouring columns, in one thread's registers.
#pragma once

#include "cuda/index/updates.hpp"

namespace ky::cuda {

template <class T, int Width>
struct Reduction {
  using W = Wide<T>;
  using Stored = Pack<T, Width>;

  W values[Width];
  int winners[Width];  ///< for min and max: the position of each value, or -1 for the old one
  unsigned terms;      ///< how many values have taken part; the rest is unset while none has

  /// One value, as it stands in memory.
  __device__ static Reduction of(const Stored& stored, W weight, int position) {
    Reduction one;
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      one.values[i] = product_of(weight, static_cast<W>(stored[i]));
      one.winners[i] = position;
    }
    one.terms = 1;
    return one;
  }

  /// How a slot starts.
  __device__ static Reduction at(const Updates<T>& u, Place slot) {
    const bool forgets = u.exclude_self || u.reduce == KY_REDUCE_ASSIGN;
    return forgets ? Reduction{} : of(load_pack<Width>(u.target.at(slot)), 1, -1);
  }

  __device__ void take(ky_reduce reduce, const Stored& stored, W weight, int position) {
    absorb(reduce, of(stored, weight, position));
  }

  /// Takes in values that come later in the index.
  __device__ void absorb(ky_reduce reduce, const Reduction& later) {
    if (later.terms == 0) return;
    const bool replaces = terms == 0 || reduce == KY_REDUCE_ASSIGN;
    terms += later.terms;
    if (!replaces && reduce == KY_REDUCE_ADD) {
#pragma unroll
      for (int i = 0; i < Width; ++i) values[i] = sum_of(values[i], later.values[i]);
    } else if (!replaces && reduce == KY_REDUCE_MUL) {
#pragma unroll
      for (int i = 0; i < Width; ++i) values[i] = product_of(values[i], later.values[i]);
    } else {
#pragma unroll
      for (int i = 0; i < Width; ++i) {
        const bool wins = replaces | beats(reduce, later.values[i], values[i]);
        values[i] = wins ? later.values[i] : values[i];
        winners[i] = wins ? later.winners[i] : winners[i];
      }
    }
  }

  __device__ void store(const Updates<T>& u, Place slot) const {
    Stored result;
#pragma unroll
    for (int i = 0; i < Width; ++i) result[i] = static_cast<T>(values[i]);
    *reinterpret_cast<Stored*>(u.target.at(slot)) = result;
    if (u.arg.data == nullptr) return;
#pragma unroll
    for (int i = 0; i < Width; ++i) u.arg.at(slot)[i * u.arg.strides.inner] = winners[i];
  }
};

}  // namespace ky::cuda
