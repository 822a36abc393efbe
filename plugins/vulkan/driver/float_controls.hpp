// Asks for IEEE 754 behaviour in f32. Otherwise a driver may assume that numbers are finite, ignore
// the sign of 0, and round towards 0. A shader may ask only for what its device has, so the request
// is added to the SPIR-V at run time.
#pragma once

#include <string_view>
#include <vector>

#include "commands.hpp"

namespace ky::vulkan {

struct FloatControls {
  bool keeps_special_values = false, rounds_to_even = false;

  [[nodiscard]] bool any() const { return keeps_special_values || rounds_to_even; }

  /// What the device doesn't promise.
  [[nodiscard]] std::string caveats() const {
    std::string text = "it may flush subnormal numbers to 0";
    if (!keeps_special_values) text += "; it may mishandle infinities and -0";
    if (!rounds_to_even) text += "; it may not round to the nearest even";
    return text;
  }

  [[nodiscard]] std::vector<uint32_t> added_to(Spirv shader) const {
    std::vector<uint32_t> words(shader.begin(), shader.end());
    if (!any()) return words;

    // An instruction starts with its length in the high half of a word, and its opcode in the low.
    constexpr uint32_t extension = 10, memory_model = 14, execution_mode = 16, capability = 17;
    constexpr uint32_t set_import = 11, header_words = 5;
    const auto first_of = [&](auto... opcodes) {
      auto at = words.begin() + header_words;
      while ((((*at & 0xffff) != opcodes) && ...)) at += *at >> 16;
      return at;
    };
    const auto request = [&](uint32_t its_capability, uint32_t mode) {
      const auto local_size = first_of(execution_mode);
      const uint32_t entry_point = local_size[1];
      words.insert(local_size, {4 << 16 | execution_mode, entry_point, mode, 32});
      words.insert(first_of(capability), {2 << 16 | capability, its_capability});
    };
    if (keeps_special_values) request(4466, 4461);  // SignedZeroInfNanPreserve
    if (rounds_to_even) request(4467, 4462);        // RoundingModeRTE

    std::array<uint32_t, 7> declaration{7 << 16 | extension};
    for (int i = 0; const unsigned char letter : std::string_view("SPV_KHR_float_controls")) {
      declaration[1 + i / 4] |= uint32_t{letter} << 8 * (i % 4);
      ++i;
    }
    words.insert(first_of(set_import, memory_model), declaration.begin(), declaration.end());
    return words;
  }
};

}  // namespace ky::vulkan
