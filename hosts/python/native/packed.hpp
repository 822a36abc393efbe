// The owners of ky_packed snapshots.
#pragma once

#include <kernelyard/kernelyard.h>

#include <memory>
#include <span>

#include "context.hpp"
#include "device.hpp"

namespace ky::python {

class Packed {
 public:
  explicit Packed(ky_packed* packed) : packed_(packed, ky_packed_destroy) {
    check(ky_packed_view(packed, 0, &view_));
  }

  const ky_packed* get() const { return packed_.get(); }
  ky_dtype dtype() const { return view_.dtype; }
  std::span<const int64_t> shape() const { return {view_.shape, static_cast<size_t>(view_.ndim)}; }

  // A DeviceArray with a copy of the matrix or the index, or as part 1 of its src_index.
  nb::object unpack(int32_t part) const {
    ky_tensor view;
    check(ky_packed_view(get(), part, &view));
    return DeviceArray::copy_of(view);
  }

 private:
  std::unique_ptr<ky_packed, decltype(&ky_packed_destroy)> packed_;
  ky_tensor view_{};
};

struct PackedMatrix : Packed {
  using Packed::Packed;
};

struct PackedIndex : Packed {
  int64_t size;
  ky_range range;
  bool has_src_index;
};

}  // namespace ky::python
