// A scatter's updates, and how two values combine.
#pragma once

#include "cuda/index/index_check.hpp"

namespace ky::cuda {

/// Integers as unsigned ones, so that their overflow wraps.
template <class W>
__device__ auto wrapping(W value) {
  if constexpr (std::is_integral_v<W>) {
    return static_cast<std::make_unsigned_t<W>>(value);
  } else {
    return value;
  }
}

template <class W>
__device__ W sum_of(W a, W b) {
  return static_cast<W>(wrapping(a) + wrapping(b));
}

template <class W>
__device__ W product_of(W a, W b) {
  return static_cast<W>(wrapping(a) * wrapping(b));
}

/// For min and max. A tie keeps the old value, and a NaN beats every number.
template <class W>
__device__ bool beats(ky_reduce reduce, W update, W old) {
  const bool better = reduce == KY_REDUCE_MAX ? !(update <= old) : !(update >= old);
  return better & (old == old);
}

template <int Width, class T>
__device__ Pack<T, Width> load_pack(const T* address) {
  return *reinterpret_cast<const Pack<T, Width>*>(address);
}

inline Index index_of(const ky_scatter_problem& p, void* const* operands) {
  return {operands[KY_SCATTER_INDEX], p.index, p.slots, p.index_type, p.out_of_range};
}

template <class T>
struct Updates {
  Box<T> target;
  Box<const T> src, weight;
  Box<int64_t> arg;
  Index index, src_index;
  Shape box;
  ky_reduce reduce;
  bool exclude_self;

  Updates(const ky_scatter_problem& p, void* const* operands)
      : target(operands[KY_SCATTER_TARGET], p.target),
        src(operands[KY_SCATTER_SRC], p.src),
        weight(operands[KY_SCATTER_WEIGHT], p.weight),
        arg(operands[KY_SCATTER_ARG], p.arg),
        index(index_of(p, operands)),
        src_index{operands[KY_SCATTER_SRC_INDEX],
                  {0, p.src_index_stride, 0},
                  p.src_slots,
                  p.src_index_type,
                  p.out_of_range},
        box(box_of(p)),
        reduce(p.reduce),
        exclude_self(p.exclude_self != 0) {}

  void check(Work& work) const {
    check_indices(work, box, {index, KY_SCATTER_INDEX}, {src_index, KY_SCATTER_SRC_INDEX});
  }

  /// Whether a thread can take 16 bytes of a row at once.
  [[nodiscard]] bool moves_packs() const {
    return index.strides.inner == 0 && weight.strides.inner == 0 &&
           has_packs(target.data, target.strides, box, sizeof(T)) &&
           has_packs(src.data, src.strides, box, sizeof(T));
  }

  /// Where an update comes from, or null if its src_index drops it.
  [[nodiscard]] __device__ const T* source_of(Place at) const {
    const int64_t row = src_index.slot_at({0, at.axis, 0});
    return row >= 0 ? src.at({at.outer, row, at.inner}) : nullptr;
  }

  /// Multiplying by 1 changes no number, so kernels need no second path.
  template <int Count>
  __device__ void weights_at(const Place (&places)[Count], Wide<T> (&found)[Count]) const {
#pragma unroll
    for (Wide<T>& one : found) one = 1;
    if (weight.data == nullptr) return;
#pragma unroll
    for (int i = 0; i < Count; ++i) found[i] = static_cast<Wide<T>>(*weight.at(places[i]));
  }

  [[nodiscard]] __device__ Wide<T> weight_of(Place at) const {
    Wide<T> found[1];
    weights_at({at}, found);
    return found[0];
  }
};

}  // namespace ky::cuda
