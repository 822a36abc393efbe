// Makes the call that a script describes. Beyond the operation's attributes, its first line has:
//
//     via          how the call is made, as below
//     count        how many operands are passed
//     bytes, tail  the size of the options, and the bytes beyond the known ones
//
// ky_copy and the ky_pack functions are named like operations, without the "ky_".
#pragma once

#include "fuzz/call/memory.hpp"
#include "support/operations.hpp"

namespace ky::fuzz {

enum class Via { general, prepared, stream, prepared_on_stream, one_liner, inference, kCount };

struct Outcome {
  ky_status status = KY_OK;
  std::string message;
};

/// Null for an unknown name.
const ky_op* description_of(ky_context* context, const std::string& name);

/// The message of an outcome with KY_OK is why nothing ran, if nothing did. With a huge tensor, the
/// call is at most prepared.
Outcome make_call(ky_context* context, const ky_op& op, const Line& call, const Memory& memory);

}  // namespace ky::fuzz
