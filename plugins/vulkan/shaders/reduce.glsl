// Scatter's updates and reductions, on the bits of f32 or i32 values.

layout(constant_id = 0) const bool IS_FLOAT = true;

const int ADD = 0, MUL = 1, MIN = 2, MAX = 3, MEAN = 4, ASSIGN = 5;

layout(binding = 2) readonly buffer Source { int sources[]; };
layout(binding = 3) readonly buffer Weight { int weights[]; };

// An integer that orders numbers as they are ordered themselves, infinities included.
int rank_of(int bits) { return IS_FLOAT && bits < 0 ? -(bits & 0x7fffffff) : bits; }

// For min and max. A tie keeps the old value, and a NaN beats every number.
bool beats(int reduce, int old, int update) {
  const int before = rank_of(old), after = rank_of(update);
  const bool better = reduce == MIN ? after < before : after > before;
  if (!IS_FLOAT) return better;
  return !is_nan(intBitsToFloat(old)) && (is_nan(intBitsToFloat(update)) || better);
}

int combine(int reduce, int old, int update) {
  if (reduce == MIN || reduce == MAX) return beats(reduce, old, update) ? update : old;
  if (!IS_FLOAT) return reduce == MUL ? old * update : old + update;
  const float x = intBitsToFloat(old), y = intBitsToFloat(update);
  return floatBitsToInt(reduce == MUL ? times(x, y) : plus(x, y));
}

// The update at a point of the box, from this slot of the source.
int update_at(View src, View weight, ivec3 at, int from) {
  const int value = sources[offset_of(src, ivec3(at.x, from, at.z))];
  return is_present(weight) ? combine(MUL, weights[offset_of(weight, at)], value) : value;
}
