// A mean of f32 or i32 values, with the bits of kernelyard/detail/long_sum.hpp.

const int RUN = 1024;  // terms
const float SCALE = 1.0 / 4294967296.0 / 4294967296.0;
const int MINUS_ZERO = 0x80000000;

struct LongSum {
  ivec2 runs;  // of the terms as they are, and scaled down
  // Each is the total of the runs that have ended, and its excess. An integer sum has its low and
  // its high word in the first.
  ivec2 plain, scaled;
};

LongSum empty_sum() {
  const ivec2 nothing = ivec2(IS_FLOAT ? MINUS_ZERO : 0, 0);
  return LongSum(ivec2(MINUS_ZERO), nothing, nothing);
}

void add_term(inout LongSum sum, int term) {
  if (IS_FLOAT) {
    const float x = intBitsToFloat(term);
    const vec2 runs = intBitsToFloat(sum.runs);
    sum.runs = floatBitsToInt(vec2(plus(runs.x, x), plus(runs.y, times(x, SCALE))));
  } else {
    sum.plain += ivec2(term, term >> 31);
    sum.plain.y += int(uint(sum.plain.x) < uint(term));
  }
}

ivec2 add_compensated(ivec2 ended, int run) {
  const vec2 before = intBitsToFloat(ended);
  const float corrected = plus(intBitsToFloat(run), -before.y), next = plus(before.x, corrected);
  precise const float error = next - before.x - corrected;
  return floatBitsToInt(vec2(next, is_finite(next) && is_finite(error) ? error : 0.0));
}

void end_run(inout LongSum sum) {
  if (!IS_FLOAT) return;
  sum = LongSum(ivec2(MINUS_ZERO), add_compensated(sum.plain, sum.runs.x),
                add_compensated(sum.scaled, sum.runs.y));
}

// Rounds down. The high word is below `terms`, since a mean fits one word.
int integer_mean(ivec2 sum, uint terms) {
  const int sign = sum.y >> 31;
  uint low = sum.x ^ sign, high = sum.y ^ sign;
  if (high == 0) return int(low / terms) ^ sign;
  for (int bit = 0; bit < 32; ++bit) {
    high = high << 1 | low >> 31;
    low = low << 1 | uint(high >= terms);
    high -= (low & 1) * terms;
  }
  return int(low) ^ sign;
}

int mean_of(LongSum sum, int terms) {
  if (!IS_FLOAT) return integer_mean(sum.plain, terms);
  end_run(sum);
  const bool fits = is_finite(intBitsToFloat(sum.plain.x));
  const float total = intBitsToFloat(fits ? sum.plain.x : sum.scaled.x);
  if (!is_finite(total)) return floatBitsToInt(total);
  const float mean = exact_quotient(total, float(terms)), most = uintBitsToFloat(0x5f7fffffu);
  return floatBitsToInt(fits ? mean : clamp(mean, -most, most) * (1.0 / SCALE));
}
