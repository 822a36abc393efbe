// Loads a plugin and runs its kernels on the sweep, in a process that may not survive that.
#pragma once

#include <atomic>

#include "helper/finding.hpp"

namespace ky::core {

/// In memory that the examination shares with its supervisor, who reads it after any ending.
struct Progress {
  Finding finding;
  FixedText<512> doing;  ///< completes "it crashed ..."
  FixedText<most_library_bytes> libraries;
  std::atomic<int> stage{
      0};  ///< loading is a stage, and so is each kernel; each has the time limit
  bool finished = false;
  bool hit_fence = false;
};

/// `kernel` is a position in the plugin's table, or every_kernel.
void examine(const char* path, int kernel, Progress& progress);

}  // namespace ky::core
