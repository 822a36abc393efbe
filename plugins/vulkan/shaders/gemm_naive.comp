// One invocation for each element of C: the baseline, and the choice for batches of tiny products.
#version 450
#include "gemm.glsl"

layout(local_size_x = 64) in;

void main() {
  ivec3 at;
  if (fault.raised != 0 || !locate(flat_id(), Box(args.batch, args.m, args.n), at)) return;
  const int row = offset_of(args.a, ivec3(at.x, at.y, 0));
  const int column = offset_of(args.b, ivec3(at.x, 0, at.z));
  float sum = 0.0;
  uint peak = 0;
  for (int i = 0; i < args.k; ++i) {
    const float x = widen(a[row + i * args.a.z]), y = widen(b[column + i * args.b.y]);
    sum = fma(x, y, sum);
    peak = max(peak, peak_of(x, y));
  }
  finish(at, keep_nan(peak, sum));
}
