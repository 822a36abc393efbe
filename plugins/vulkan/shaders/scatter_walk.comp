// The ordered scatter's last step. The entries of a slot now lie together, in the order of their
// positions, and one invocation for each column walks along them.
//
// A round takes at most a stretch of each slot's entries, and leaves its state in the target and in
// `arg`. In the first round every entry has an invocation. Each slot that is still unfinished after
// that has an entry at a multiple of the stretch, so later rounds look only at those.
#version 450
#include "prelude.glsl"
#include "entry.glsl"
#include "exact.glsl"
#include "index.glsl"
#include "reduce.glsl"
#include "long_sum.glsl"

layout(local_size_x = 64) in;
layout(constant_id = 1) const bool AVERAGES = false;

layout(binding = 1) buffer Target { int target[]; };
layout(binding = 4) buffer Arg { ivec2 arg[]; };  // for a mean, its sums between rounds
layout(binding = 5) readonly buffer Entries { Entry entries[]; };

layout(push_constant) uniform Arguments {
  View target, src, weight, arg, entries;
  int src_index_origin, src_index_stride, src_index_flags, src_slots;
  Box box;
  int reduce, exclude_self;
  int stretch, round;
} args;

ivec3 line;  // the invocation's outer position and column

Entry entry_at(int i) {
  if (uint(i) >= args.box.y) return Entry(DROPPED, 0);
  return entries[offset_of(args.entries, line + ivec3(0, i, 0))];
}

int update_of(Entry entry) {
  const ivec3 at = line + ivec3(0, entry.position, 0);
  const Index src_index = Index(View(args.src_index_origin, 0, args.src_index_stride, 0),
                                args.src_index_flags, args.src_slots, 0, args.src_slots);
  const int from = is_present(src_index.view) ? max(slot_of(SECOND, src_index, at), 0) : at.y;
  return update_at(args.src, args.weight, at, from);
}

// The first entry of a slot, which is after `low` and no later than `high`.
int find_head(uint slot, int low, int high) {
  while (high - low > 1) {
    const int middle = (low + high) >> 1;
    const bool is_within = entry_at(middle).slot == slot;
    low = is_within ? low : middle;
    high = is_within ? middle : high;
  }
  return high;
}

void walk(uint slot, int head) {
  int i = head + args.round * args.stretch;
  Entry entry = entry_at(i);
  if (entry.slot != slot) return;

  const ivec3 at = line + ivec3(0, slot, 0);
  int value = target[offset_of(args.target, at)], winner = -1;
  bool forgets = args.round == 0 && args.exclude_self != 0;
  for (const int end = i + args.stretch; i < end && entry.slot == slot; entry = entry_at(++i)) {
    const int update = update_of(entry);
    if (forgets || beats(args.reduce, value, update)) winner = entry.position;
    value = forgets ? update : combine(args.reduce, value, update);
    forgets = false;
  }
  target[offset_of(args.target, at)] = value;
  if (is_present(args.arg) && (args.round == 0 || winner >= 0)) {
    arg[offset_of(args.arg, at)] = ivec2(winner, winner >> 31);
  }
}

// The old value counts as an entry before the head, so that each round ends with a run.
void average(uint slot, int head) {
  const int origin = head - 1 + args.exclude_self, start = origin + args.round * args.stretch;
  int i = max(start, head);
  Entry entry = entry_at(i);
  if (entry.slot != slot) return;

  const int at = offset_of(args.target, line + ivec3(0, slot, 0));
  const int carried = offset_of(args.arg, line + ivec3(0, head / args.stretch, 0));
  LongSum sum = empty_sum();
  if (args.round > 0) sum = LongSum(sum.runs, arg[carried], arg[carried + 1]);
  if (start < head) add_term(sum, target[at]);
  for (; i < start + args.stretch && entry.slot == slot; entry = entry_at(++i)) {
    add_term(sum, update_of(entry));
    if (((i + 1 - origin) & RUN - 1) == 0) end_run(sum);
  }
  if (entry.slot != slot) {
    target[at] = mean_of(sum, i - origin);
  } else if (is_present(args.arg)) {
    arg[carried] = sum.plain;
    arg[carried + 1] = sum.scaled;
  }
}

void main() {
  const int spacing = args.round == 0 ? 1 : args.stretch;
  const Box lookouts = Box(args.box.x, (args.box.y + spacing - 1) / spacing, args.box.z);
  if (fault.raised != 0 || !locate(flat_id(), lookouts, line)) return;
  const int i = line.y * spacing;
  line.y = 0;

  // A slot belongs to the first invocation that sees it, but for `assign` to the last.
  const Entry entry = entry_at(i);
  const int neighbour = args.reduce == ASSIGN ? i + 1 : i - spacing;
  if (entry.slot == DROPPED || entry_at(neighbour).slot == entry.slot) return;
  if (args.reduce == ASSIGN) {
    target[offset_of(args.target, line + ivec3(0, entry.slot, 0))] = update_of(entry);
  } else if (AVERAGES) {
    average(entry.slot, find_head(entry.slot, neighbour, i));
  } else {
    walk(entry.slot, find_head(entry.slot, neighbour, i));
  }
}
