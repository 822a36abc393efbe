#include "cuda/index/index_check.hpp"

namespace ky::cuda {
namespace {

__device__ void scan(Gate gate, Alarm alarm, const CheckedIndex& checked, const Shape& extent) {
  const Index& index = checked.index;
  if (index.data == nullptr) return;
  int64_t bad = -1;
  for (int64_t first = first_item(); first < extent.volume; first += batch * item_step()) {
    int64_t items[batch], slots[batch];
    Place places[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      items[i] = min(first + i * item_step(), extent.volume - 1);
      places[i] = extent.place_of(items[i]);
    }
    index.slots_at(places, slots);
#pragma unroll
    for (int i = 0; i < batch; ++i) bad = slots[i] < 0 ? items[i] : bad;
  }
  if (bad < 0 || atomicCAS(gate.flag, 0U, 1U) != 0) return;
  const Place at = extent.place_of(bad);
  alarm.report->fault = {sizeof(ky_index_fault), checked.operand, at.axis, index.value_at(at),
                         index.slots};
  __threadfence_system();
  alarm.report->check = alarm.check;
}

__global__ void find_bad_index(Gate gate, Alarm alarm, CheckedIndex first, Shape first_extent,
                               CheckedIndex second, Shape second_extent) {
  if (gate.closed()) return;
  scan(gate, alarm, first, first_extent);
  scan(gate, alarm, second, second_extent);
}

}  // namespace

void check_indices(Work& work, const Shape& box, const CheckedIndex& first,
                   const CheckedIndex& second) {
  if (first.index.mode != KY_RANGE_ERROR && first.index.mode != KY_RANGE_WRAP) return;
  const Shape extent = first.index.extent(box);
  const Alarm alarm = work.begin_check();
  work.launch(find_bad_index, sweep(work.device(), ceil_div(extent.volume, batch)), alarm, first,
              extent, second, second.index.extent(box));
  work.end_check();
}

}  // namespace ky::cuda
