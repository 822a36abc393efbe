// How a bad index stops the work that is already queued behind it.
#pragma once

#include <cuda_runtime.h>
#include <kernelyard/driver.h>

namespace ky::cuda {

/// Every kernel takes a gate as its first argument, and starts with `if (gate.closed()) return;`.
/// Only an index check closes one, in a launch of its own, so all of a kernel's threads agree.
struct Gate {
  unsigned* flag;  ///< device memory; null for a gate that can't close

  [[nodiscard]] __device__ bool closed() const { return flag != nullptr && *flag != 0; }
};

/// Pinned memory, in which the check that closes a gate tells the host why.
struct FaultReport {
  ky_index_fault fault;
  volatile int64_t check;  ///< that check's number, written last; 0 while there is no fault
};

/// Where an index check leaves its fault.
struct Alarm {
  FaultReport* report;  ///< the queue's, or in a graph, the card's
  int64_t check;        ///< counts a queue's checks, from 1
};

}  // namespace ky::cuda
