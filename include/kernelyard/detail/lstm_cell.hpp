// One step of an LSTM's units, written once for scalars and vectors like the activations.
#pragma once

#include <kernelyard/detail/activation.hpp>

namespace ky::detail {

template <class S>
struct LstmCell {
  using Vec = typename S::Vec;

  Vec h, c;

  /// Arithmetic on subnormal numbers is many times slower on most CPUs, and a state that decays
  /// would stay among them. So a state of at most this size is 0. That of `h` leaves room for the
  /// weights that it is multiplied by.
  static constexpr float vanishing_c = 0x1p-126F, vanishing_h = 0x1p-100F;

  [[gnu::always_inline]] KY_ANYWHERE static Vec flushed(Vec x, float vanishing) {
    const Vec size = std::bit_cast<Vec>(std::bit_cast<typename S::Bits>(x) & 0x7fffffff);
    return size <= S::broadcast(vanishing) ? Vec{} : x;
  }

  /// `gate(n)` gives i, f, g and o. These are the bits that `reproducible` promises, whether or not
  /// the hardware flushes subnormal numbers. A kernel that has it do so needs no `Flushes`.
  template <bool Flushes = true, class Gate>
  [[gnu::always_inline]] KY_ANYWHERE static LstmCell after(Vec old_c, const Gate& gate) {
    using A = Activations<S>;
    const auto keep = [](Vec x, float vanishing) { return Flushes ? flushed(x, vanishing) : x; };
    const Vec gain = keep(A::sigmoid(gate(0)) * A::tanh(gate(2)), vanishing_c);
    const Vec c = keep(S::fma(A::sigmoid(gate(1)), keep(old_c, vanishing_c), gain), vanishing_c);
    return {keep(A::sigmoid(gate(3)) * A::tanh(c), vanishing_h), c};
  }
};

}  // namespace ky::detail
