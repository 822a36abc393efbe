// One step of an LSTM, with an invocation for each unit of each sequence.
#version 450
#include "prelude.glsl"
#include "activation.glsl"

layout(local_size_x = 64) in;

layout(binding = 1) writeonly buffer Y { float y[]; };
layout(binding = 2) readonly buffer Gates { float gates[]; };
layout(binding = 3) readonly buffer H0 { float h0[]; };
layout(binding = 4) readonly buffer C0 { float c0[]; };
layout(binding = 5) writeonly buffer Hn { float hn[]; };
layout(binding = 6) writeonly buffer Cn { float cn[]; };
layout(binding = 7) readonly buffer Lengths { int lengths[]; };

// Each view is [gate, sequence, unit].
layout(push_constant) uniform Arguments {
  View y, gates, h0, c0, hn, cn, lengths;
  Box box;
  int step;
} args;

float gate(int activation, int number, ivec3 at) {
  return activate(activation, gates[offset_of(args.gates, ivec3(number, at.yz))]);
}

// A state of at most 2^exponent is 0, as in kernelyard/detail/lstm_cell.hpp.
float flushed(float x, int exponent) {
  return size_bits(x) <= uint(exponent + 127) << 24 ? 0.0 : x;
}

void main() {
  ivec3 at;
  if (fault.raised != 0 || !locate(flat_id(), args.box, at)) return;
  const bool ended = is_present(args.lengths) && args.step >= lengths[offset_of(args.lengths, at)];
  float h = 0.0, c = is_present(args.c0) ? c0[offset_of(args.c0, at)] : 0.0;
  if (!ended) {
    const float forget = gate(SIGMOID, 1, at);
    const float gain = times(gate(SIGMOID, 0, at), gate(TANH, 2, at));
    c = flushed(keep_nan(peak_of(vec4(forget, c, gain, 0)), fma(forget, c, gain)), -126);
    h = flushed(times(gate(SIGMOID, 3, at), activate(TANH, c)), -100);
  } else if (is_present(args.h0)) {
    h = h0[offset_of(args.h0, at)];
  }
  y[offset_of(args.y, at)] = ended ? 0.0 : h;
  hn[offset_of(args.hn, at)] = h;
  cn[offset_of(args.cn, at)] = c;
}
