// The pointwise convolution, as mobile GPUs like it: no shared memory, scalar sums and offsets, and
// nothing but loads and multiply-adds in the unrolled loop.
//
// An invocation computes POSITIONS pixels for a group of CHANNELS output channels. The dispatch's x
// axis runs over the pixels, and its y axis over the groups of every image.
#version 450
#include "prelude.glsl"
#include "element.glsl"
#include "epilogue.glsl"

layout(local_size_x_id = 0, local_size_y_id = 1) in;
layout(constant_id = 2) const int POSITIONS = 4;
layout(constant_id = 3) const int CHANNELS = 4;
// Whether an invocation's pixels are a workgroup's width apart, so that loads from NCHW coalesce.
layout(constant_id = 4) const bool SPREAD = false;
// Whether the input channels of the weight, and of x, lie in whole aligned quads.
layout(constant_id = 5) const bool WEIGHT_QUADS = false;
layout(constant_id = 6) const bool X_QUADS = false;

layout(binding = 2) readonly buffer X { Element x[]; };
layout(binding = 2) readonly buffer XQuads { Quad x_quads[]; };
layout(binding = 3) readonly buffer Weight { Element weight[]; };
layout(binding = 3) readonly buffer WeightQuads { Quad weight_quads[]; };

layout(push_constant) uniform Arguments {
  View out_pixels, x_pixels;  // [image, row, column]
  int out_channel, x_channel;
  int weight_origin, weight_out, weight_in;
  int bias_origin, bias_out;
  int images, rows, columns, c_out, c_in;
  Epilogue epilogue;
} args;

const int SUMS = CHANNELS * POSITIONS;

float sums[SUMS];  // channel by channel
int x_at[POSITIONS], weight_at[CHANNELS];
uint x_peaks[POSITIONS], weight_peaks[CHANNELS];

vec4 four_of_x(int at) {
  if (X_QUADS) return widen_quad(x_quads[at >> 2]);
  const ivec4 each = at + args.x_channel * ivec4(0, 1, 2, 3);
  return vec4(widen(x[each.x]), widen(x[each.y]), widen(x[each.z]), widen(x[each.w]));
}

vec4 four_weights(int at) {
  if (WEIGHT_QUADS) return widen_quad(weight_quads[at >> 2]);
  const ivec4 each = at + args.weight_in * ivec4(0, 1, 2, 3);
  return vec4(widen(weight[each.x]), widen(weight[each.y]), widen(weight[each.z]),
              widen(weight[each.w]));
}

void add_four_channels(int first) {
  vec4 inputs[POSITIONS];
  [[unroll]] for (int p = 0; p < POSITIONS; ++p) {
    inputs[p] = four_of_x(x_at[p] + first * args.x_channel);
    x_peaks[p] = max(x_peaks[p], peak_of(inputs[p]));
  }
  [[unroll]] for (int c = 0; c < CHANNELS; ++c) {
    const vec4 weights = four_weights(weight_at[c] + first * args.weight_in);
    weight_peaks[c] = max(weight_peaks[c], peak_of(weights));
    [[unroll]] for (int p = 0; p < POSITIONS; ++p) {
      [[unroll]] for (int i = 0; i < 4; ++i) {
        sums[c * POSITIONS + p] = fma(weights[i], inputs[p][i], sums[c * POSITIONS + p]);
      }
    }
  }
}

void add_channel(int channel) {
  float inputs[POSITIONS];
  [[unroll]] for (int p = 0; p < POSITIONS; ++p) {
    inputs[p] = widen(x[x_at[p] + channel * args.x_channel]);
    x_peaks[p] = max(x_peaks[p], size_bits(inputs[p]));
  }
  [[unroll]] for (int c = 0; c < CHANNELS; ++c) {
    const float factor = widen(weight[weight_at[c] + channel * args.weight_in]);
    weight_peaks[c] = max(weight_peaks[c], size_bits(factor));
    [[unroll]] for (int p = 0; p < POSITIONS; ++p) {
      sums[c * POSITIONS + p] = fma(factor, inputs[p], sums[c * POSITIONS + p]);
    }
  }
}

void main() {
  const uint groups = (args.c_out + CHANNELS - 1) / CHANNELS;
  const int image = int(gl_GlobalInvocationID.y / groups);
  const int first_channel = int(gl_GlobalInvocationID.y % groups) * CHANNELS;
  const int spacing = SPREAD ? int(gl_WorkGroupSize.x) : 1, pixels = args.rows * args.columns;
  const int first_pixel = int(gl_WorkGroupID.x * gl_WorkGroupSize.x * POSITIONS +
                              gl_LocalInvocationID.x * (SPREAD ? 1 : POSITIONS));
  if (fault.raised != 0 || first_pixel >= pixels || image >= args.images) return;

  // Pixels and channels past the edge repeat the last one, and their sums are dropped.
  int out_at[POSITIONS];
  [[unroll]] for (int p = 0; p < POSITIONS; ++p) {
    const uint pixel = min(first_pixel + p * spacing, pixels - 1), row = pixel / uint(args.columns);
    const ivec3 at = ivec3(image, row, pixel - row * args.columns);
    x_at[p] = offset_of(args.x_pixels, at);
    out_at[p] = offset_of(args.out_pixels, at);
    x_peaks[p] = 0;
  }
  [[unroll]] for (int c = 0; c < CHANNELS; ++c) {
    weight_at[c] = args.weight_origin + min(first_channel + c, args.c_out - 1) * args.weight_out;
    weight_peaks[c] = 0;
  }
  [[unroll]] for (int s = 0; s < SUMS; ++s) sums[s] = 0.0;

  int channel = 0;
  if (SUMS > 1) {  // the baseline is the plain loop alone
    for (; channel + 4 <= args.c_in; channel += 4) add_four_channels(channel);
  }
  if (!WEIGHT_QUADS) {
    for (; channel < args.c_in; ++channel) add_channel(channel);
  }
  [[unroll]] for (int s = 0; s < SUMS; ++s) {
    sums[s] = keep_nan(max(x_peaks[s % POSITIONS], weight_peaks[s / POSITIONS]), sums[s]);
  }

  // The sums move up through the first places, so that they are never indexed by a variable.
  [[dont_unroll]] for (int c = first_channel; c < min(first_channel + CHANNELS, args.c_out); ++c) {
    const int bias_at = args.bias_origin + c * args.bias_out;
    const float bias = args.bias_origin >= 0 ? read_bias(args.epilogue, bias_at) : 0.0;
    [[unroll]] for (int p = 0; p < POSITIONS; ++p) {
      if (first_pixel + p * spacing < pixels) {
        write_activated(args.epilogue, out_at[p] + c * args.out_channel, plus(sums[p], bias));
      }
    }
    [[unroll]] for (int s = POSITIONS; s < SUMS; ++s) sums[s - POSITIONS] = sums[s];
  }
}
