#pragma once

#include <malloc.h>

#include <cstdint>

#include "support/sanitizer.hpp"

#if KY_HAS_FEATURE(address_sanitizer) || KY_HAS_FEATURE(thread_sanitizer)
#include <sanitizer/allocator_interface.h>
#endif

namespace ky::test {

/// What the process has allocated and not freed.
inline std::int64_t heap_bytes() {
#if KY_HAS_FEATURE(address_sanitizer) || KY_HAS_FEATURE(thread_sanitizer)
  return static_cast<std::int64_t>(__sanitizer_get_current_allocated_bytes());
#else
  return static_cast<std::int64_t>(mallinfo2().uordblks + mallinfo2().hblkhd);
#endif
}

}  // namespace ky::test
