// The parts of DLPack 1.3 that we use. Distributions ship a dlpack.h that predates
// versioned capsules and the exchange table, and ky_tensor already is a DLTensor.
#pragma once

#include <Python.h>
#include <kernelyard/kernelyard.h>

#include <cstdint>

namespace ky::python::dlpack {

constexpr uint32_t kMajor = 1;
constexpr uint64_t kReadOnly = 1;
constexpr uint64_t kCopied = 2;

struct Version {
  uint32_t major, minor;
};

// Kinds of device whose memory is also the host's, or CUDA's.
constexpr int32_t kCudaHost = 3;
constexpr int32_t kCudaManaged = 13;

struct LegacyTensor {
  static constexpr const char* kCapsule = "dltensor";
  ky_tensor tensor;
  void* manager;
  void (*deleter)(LegacyTensor*);
};

struct VersionedTensor {
  static constexpr const char* kCapsule = "dltensor_versioned";
  Version version;
  void* manager;
  void (*deleter)(VersionedTensor*);
  uint64_t flags;
  ky_tensor tensor;
};

// Null unless `capsule` is an unused one of that kind.
template <class Managed>
const Managed* contents_of(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, Managed::kCapsule) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::kCapsule));
}

// In the capsule that a type offers as __dlpack_c_exchange_api__. A function that returns nonzero
// has set a Python error.
struct ExchangeApi {
  Version version;
  const ExchangeApi* older;
  void* allocate;
  int (*export_owned)(void* object, VersionedTensor** out);
  void* import_owned;
  int (*export_borrowed)(void* object, ky_tensor* out);  // may be null
  int (*current_stream)(int32_t device_type, int32_t device_id, void** out);
};

}  // namespace ky::python::dlpack
