// Correctly rounded operations. Vulkan promises that only of addition and multiplication.

// The sum, and the error of its rounding.
vec2 two_sum(float a, float b) {
  precise const float sum = a + b, b_part = sum - a;
  precise const float error = (a - (sum - b_part)) + (b - b_part);
  return vec2(sum, error);
}

// The product, and the error of its rounding. Halves of 12 bits multiply exactly.
vec2 two_product(float a, float b) {
  const vec2 high = uintBitsToFloat(floatBitsToUint(vec2(a, b)) & 0xfffff000u);
  precise const vec2 low = vec2(a, b) - high;
  precise const float product = a * b;
  precise const float error =
      high.x * high.y - product + high.x * low.y + low.x * high.y + low.x * low.y;
  return vec2(product, error);
}

// A fused multiply-add for devices that have none. The two errors are added with rounding to odd,
// so that the last addition rounds as if it saw them whole. It holds unless they are subnormal, or
// the product overflows.
float emulated_fma(float a, float b, float c) {
  const vec2 product = two_product(a, b), sum = two_sum(c, product.x);
  const vec2 errors = two_sum(sum.y, product.y);
  int odd = floatBitsToInt(errors.x);
  if (errors.y != 0.0 && (odd & 1) == 0) odd += (errors.x < 0.0) == (errors.y < 0.0) ? 1 : -1;
  precise const float result = sum.x + intBitsToFloat(odd);
  return is_nan(result) ? sum.x : result;  // an infinity has no error
}

// `witness` is 1 + 2^-12, and unknown to the compiler. Its square needs 25 bits.
bool device_fuses(float witness) {
  precise const float rest = fma(witness, witness, -(1.0 + 1.0 / 2048));
  return rest != 0.0;
}

// x / y for a finite x and y >= 1, by long division of the mantissas.
float exact_quotient(float x, float y) {
  const uvec2 bits = floatBitsToUint(vec2(x, y)), mantissas = bits & 0x7fffffu | 0x800000u;
  const ivec2 exponents = ivec2(bits >> 23 & 0xffu);
  const int shift = int(mantissas.x < mantissas.y);
  const int exponent = exponents.x - exponents.y + 127 - shift;
  if (exponent <= 0) return x / y;

  uint quotient = 1, remainder = (mantissas.x << shift) - mantissas.y;
  [[unroll]] for (int digit = 0; digit < 3; ++digit) {
    quotient = quotient << 8 | (remainder << 8) / mantissas.y;
    remainder = (remainder << 8) % mantissas.y;
  }
  // A quotient is never halfway between two normal numbers, so its 25th bit decides.
  return uintBitsToFloat(bits.x & 0x80000000u | (uint(exponent - 1) << 23) + (quotient + 1 >> 1));
}
