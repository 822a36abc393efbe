// A scatter with operands of its own, and the sequential loop that a kernel has to match.
#pragma once

#include "ops/indexing/index_sample.hpp"
#include "ops/scatter/scatter_problem.hpp"

namespace ky::core::scatter {

/// The trial has `like`'s types and options, and strides of the same pattern.
std::unique_ptr<Trial> make_trial(const Problem& like, const Recipe& recipe);

/// A mean that a plain loop gets wrong: one slot's sum overflows, and another's stalls.
std::unique_ptr<Trial> make_long_mean_trial(const Problem& like);

}  // namespace ky::core::scatter
