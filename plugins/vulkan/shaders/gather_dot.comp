// Each dot product is shared among `lanes` neighbouring invocations. One lane keeps the order.
#version 450
#include "prelude.glsl"
#include "element.glsl"
#include "index.glsl"

layout(local_size_x = 64) in;

layout(binding = 1) writeonly buffer Output { Element outputs[]; };
layout(binding = 2) readonly buffer A { Element a[]; };
layout(binding = 3) readonly buffer B { Element b[]; };

layout(push_constant) uniform Arguments {
  View result, a, b;
  Index a_index, b_index;
  Box box;  // [outer, count, lanes], where `lanes` is a power of two up to 64
  int inner;
} args;

shared float sums[64];

void main() {
  if (fault.raised != 0) return;
  ivec3 at;
  const bool inside = locate(flat_id(), args.box, at);
  ivec2 rows = ivec2(OUT_OF_WINDOW);
  if (inside) rows = ivec2(slot_of(FIRST, args.a_index, at), slot_of(SECOND, args.b_index, at));
  const bool found = rows.x >= 0 && rows.y >= 0;

  float sum = 0.0;
  for (int j = at.z; found && j < args.inner; j += args.box.z) {
    sum = plus(sum, times(widen(a[offset_of(args.a, ivec3(at.x, rows.x, j))]),
                          widen(b[offset_of(args.b, ivec3(at.x, rows.y, j))])));
  }
  sums[gl_LocalInvocationIndex] = sum;
  barrier();

  if (at.z != 0 || !(found || any(equal(rows, ivec2(OUT_OF_RANGE))))) return;
  for (int lane = 1; lane < args.box.z; ++lane) {
    sum = plus(sum, sums[gl_LocalInvocationIndex + lane]);
  }
  outputs[offset_of(args.result, at)] = narrow(sum);
}
