// A workgroup computes a square block of C, and each invocation a tile of that in registers.
//
// Panels of A and B pass through shared memory, DEPTH deep. While one pair is multiplied, the next
// is on its way from global memory, so a step needs one barrier.
//
// A panel holds quads: quad q has lines q, q + QUADS, q + 2 QUADS and q + 3 QUADS of the block. An
// invocation thus reads shared memory 16 bytes at a time, while neighbouring invocations still read
// and write neighbouring elements of global memory, at any strides and alignment.
#version 450
#include "gemm.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const int BLOCK = 64;
layout(constant_id = 2) const int DEPTH = 16;
layout(constant_id = 3) const int ROW_QUADS = 1;  // the tile's size
layout(constant_id = 4) const int COLUMN_QUADS = 1;

const int QUADS = BLOCK / 4;
const int DOWN = QUADS / ROW_QUADS, ACROSS = QUADS / COLUMN_QUADS;  // invocations
const int FETCHES = QUADS * DEPTH / (DOWN * ACROSS);                // of each panel, by each
const int PITCH = QUADS + 1;                                        // against bank conflicts
const int PANEL = DEPTH * PITCH;
const int SUMS = 4 * ROW_QUADS * COLUMN_QUADS;

shared vec4 a_panels[2 * PANEL], b_panels[2 * PANEL];

// One quad that an invocation brings into each panel.
struct Fetch {
  ivec4 from;
  int depth, to;
};

// Lines past the edge repeat the last one, and their sums are dropped.
Fetch plan_fetch(int number, int origin, int first_line, int lines, int line_stride, int k_stride) {
  const bool along_depth = abs(k_stride) < abs(line_stride);
  const int depth = along_depth ? number % DEPTH : number / QUADS;
  const int quad = along_depth ? number / DEPTH : number % QUADS;
  const ivec4 line = min(first_line + quad + QUADS * ivec4(0, 1, 2, 3), lines - 1);
  return Fetch(origin + line * line_stride + depth * k_stride, depth, depth * PITCH + quad);
}

vec4 fetch_a(Fetch fetch, int first) {
  if (first + fetch.depth >= args.k) return vec4(0);
  const ivec4 at = fetch.from + first * args.a.z;
  return vec4(widen(a[at.x]), widen(a[at.y]), widen(a[at.z]), widen(a[at.w]));
}

vec4 fetch_b(Fetch fetch, int first) {
  if (first + fetch.depth >= args.k) return vec4(0);
  const ivec4 at = fetch.from + first * args.b.y;
  return vec4(widen(b[at.x]), widen(b[at.y]), widen(b[at.z]), widen(b[at.w]));
}

vec4 sums[SUMS];  // row by row, and the rows are DOWN apart

void multiply_panels(int a_at, int b_at) {
  for (int depth = 0; depth < DEPTH; ++depth) {
    vec4 right[COLUMN_QUADS];
    [[unroll]] for (int v = 0; v < COLUMN_QUADS; ++v) {
      right[v] = b_panels[b_at + depth * PITCH + v * ACROSS];
    }
    [[unroll]] for (int u = 0; u < ROW_QUADS; ++u) {
      const vec4 left = a_panels[a_at + depth * PITCH + u * DOWN];
      [[unroll]] for (int i = 0; i < 4; ++i) {
        [[unroll]] for (int v = 0; v < COLUMN_QUADS; ++v) {
          const int s = (i * ROW_QUADS + u) * COLUMN_QUADS + v;
          sums[s] = vec4(multiply_add(left[i], right[v].x, sums[s].x),
                         multiply_add(left[i], right[v].y, sums[s].y),
                         multiply_add(left[i], right[v].z, sums[s].z),
                         multiply_add(left[i], right[v].w, sums[s].w));
        }
      }
    }
  }
}

// Makes NaN of each sum that has one in its row of A's panel, or its column of B's.
void spread_nan(int a_at, int b_at) {
  for (int depth = 0; depth < DEPTH; ++depth) {
    [[unroll]] for (int s = 0; s < SUMS; ++s) {
      const int row = s / COLUMN_QUADS, u = row % ROW_QUADS, v = s % COLUMN_QUADS;
      const float left = a_panels[a_at + depth * PITCH + u * DOWN][row / ROW_QUADS];
      const vec4 right = b_panels[b_at + depth * PITCH + v * ACROSS];
      [[unroll]] for (int j = 0; j < 4; ++j) {
        sums[s][j] = keep_nan(peak_of(left, right[j]), sums[s][j]);
      }
    }
  }
}

// The sums move up through the first place. Indexing them by a variable would take them out of
// registers, and unrolling would repeat the epilogue 64 times.
void finish_tile(ivec3 corner) {
  [[dont_unroll]] for (int s = 0; s < SUMS; ++s) {
    const ivec3 at = corner + ivec3(0, s / COLUMN_QUADS * DOWN, s % COLUMN_QUADS * ACROSS);
    if (at.y >= args.m || corner.z >= args.n) return;
    [[unroll]] for (int j = 0; j < 4; ++j) {
      if (at.z + j * QUADS < args.n) finish(at + ivec3(0, 0, j * QUADS), sums[0][j]);
    }
    [[unroll]] for (int i = 1; i < SUMS; ++i) sums[i - 1] = sums[i];
  }
}

void main() {
  if (fault.raised != 0) return;
  const int id = int(gl_LocalInvocationIndex), down = id / ACROSS, across = id % ACROSS;
  const ivec3 corner = ivec3(gl_WorkGroupID.zyx) * ivec3(1, BLOCK, BLOCK);
  const int a_origin = offset_of(args.a, ivec3(corner.x, 0, 0));
  const int b_origin = offset_of(args.b, ivec3(corner.x, 0, 0));

  Fetch a_fetches[FETCHES], b_fetches[FETCHES];
  [[unroll]] for (int f = 0; f < FETCHES; ++f) {
    const int number = id + f * DOWN * ACROSS;
    a_fetches[f] = plan_fetch(number, a_origin, corner.y, args.m, args.a.y, args.a.z);
    b_fetches[f] = plan_fetch(number, b_origin, corner.z, args.n, args.b.z, args.b.y);
  }
  [[unroll]] for (int s = 0; s < SUMS; ++s) sums[s] = vec4(0);
  uvec4 a_peaks[FETCHES], b_peaks[FETCHES];  // kept while fetching, which spares the inner loop
  [[unroll]] for (int f = 0; f < FETCHES; ++f) {
    a_peaks[f] = size_bits(a_panels[a_fetches[f].to] = fetch_a(a_fetches[f], 0));
    b_peaks[f] = size_bits(b_panels[b_fetches[f].to] = fetch_b(b_fetches[f], 0));
  }

  int panel = 0;
  for (int next = DEPTH; next < args.k + DEPTH; next += DEPTH) {
    barrier();
    vec4 a_next[FETCHES], b_next[FETCHES];
    [[unroll]] for (int f = 0; f < FETCHES; ++f) {
      a_next[f] = fetch_a(a_fetches[f], next);
      b_next[f] = fetch_b(b_fetches[f], next);
    }
    multiply_panels(panel + down, panel + across);
    panel = PANEL - panel;
    [[unroll]] for (int f = 0; f < FETCHES; ++f) {
      a_panels[panel + a_fetches[f].to] = a_next[f];
      b_panels[panel + b_fetches[f].to] = b_next[f];
      a_peaks[f] = max(a_peaks[f], size_bits(a_next[f]));
      b_peaks[f] = max(b_peaks[f], size_bits(b_next[f]));
    }
  }
  if (MAY_LOSE_NAN) {
    [[unroll]] for (int f = 0; f < FETCHES; ++f) {
      a_panels[panel + a_fetches[f].to] = uintBitsToFloat(a_peaks[f] >> 1);
      b_panels[panel + b_fetches[f].to] = uintBitsToFloat(b_peaks[f] >> 1);
    }
    barrier();
    spread_nan(panel + down, panel + across);
  }
  finish_tile(corner + ivec3(0, down, across));
}
