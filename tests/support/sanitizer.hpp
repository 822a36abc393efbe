// For the few tests that can't run under a sanitizer, or run with a difference.
#pragma once

#ifdef __has_feature
#define KY_HAS_FEATURE(name) __has_feature(name)
#else
#define KY_HAS_FEATURE(name) 0
#endif

namespace ky::test {

inline constexpr bool kAddressSanitizer = KY_HAS_FEATURE(address_sanitizer);
inline constexpr bool kThreadSanitizer = KY_HAS_FEATURE(thread_sanitizer);
inline constexpr bool kSanitized = kAddressSanitizer || kThreadSanitizer;

/// Why tests that fork beside a busy thread are skipped under a sanitizer or qemu.
inline constexpr const char* kForkHangs =
    "a sanitizer or qemu-user may hang in a child that was forked while another thread ran";

}  // namespace ky::test
