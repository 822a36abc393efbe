// NaN on any device. One that doesn't promise to keep it may compute anything from a NaN, so there
// the operands' bits decide. On the others, all but `is_nan` comes down to the plain arithmetic.

layout(constant_id = 7) const bool MAY_LOSE_NAN = false;

// Orders magnitudes, with NaN above all others.
#define size_bits(x) (floatBitsToUint(x) << 1)
const uint INFINITE_SIZE = 0xff000000u;

// By its bits, since a driver may assume that x == x.
bool is_nan(float x) { return size_bits(x) > INFINITE_SIZE; }
bool is_finite(float x) { return size_bits(x) < INFINITE_SIZE; }

// `peak` is the greatest size_bits of all that went into the result.
float keep_nan(uint peak, float result) {
  const bool lost = MAY_LOSE_NAN && peak > INFINITE_SIZE;
  return uintBitsToFloat(lost ? 0x7fc00000u : floatBitsToUint(result));
}

uint peak_of(float x, float y) { return max(size_bits(x), size_bits(y)); }
uint peak_of(vec4 v) { return max(peak_of(v.x, v.y), peak_of(v.z, v.w)); }

float plus(float x, float y) {
  precise const float sum = x + y;
  return keep_nan(peak_of(x, y), sum);
}

float times(float x, float y) {
  precise const float product = x * y;
  return keep_nan(peak_of(x, y), product);
}
