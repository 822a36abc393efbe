#include "backlog.hpp"

#include <algorithm>
#include <deque>
#include <list>
#include <utility>

#include "stream.hpp"

namespace ky::python::backlog {
namespace {

// One stream's entries, oldest first. Their events keep the stream alive.
struct Lane {
  nb::handle stream;
  std::deque<Entry> entries;
};

// Never destroyed, since work may still run as the process exits.
std::list<Lane>& lanes = *new std::list<Lane>;

// (stream, owner) from keep_behind, where the stream takes no event until its capture ends.
auto& postponed = *new std::vector<std::pair<nb::object, nb::object>>;

bool is_tended = false;
bool has_grown = false;  // since the thread's last turn

bool collide(std::span<const Extent> some, std::span<const Extent> others) {
  for (const Extent& one : some) {
    for (const Extent& other : others) {
      if ((one.written || other.written) && overlap(one, other)) return true;
    }
  }
  return false;
}

void note_growth() {
  has_grown = true;
  if (std::exchange(is_tended, true)) return;
  try {
    package_member("_streams", "start_tending")();
  } catch (const std::exception&) {  // such as a KeyboardInterrupt
    is_tended = false;
    throw;
  }
}

}  // namespace

void add(nb::handle stream, Entry entry) {
  auto lane = std::ranges::find_if(lanes, [&](const Lane& some) { return some.stream.is(stream); });
  if (lane == lanes.end()) lane = lanes.insert(lane, {stream, {}});
  lane->entries.push_back(std::move(entry));
  ++length;
  note_growth();
}

void keep_behind(nb::handle stream, nb::handle owner) noexcept {
  const nb::error_scope exception_in_flight;
  try {
    ky_event* event = nullptr;
    const ky_status status = ky_stream_record(as_stream(stream).get(), &event);
    if (status == KY_OK) add(stream, {nb::cast(Event(stream, event)), {}, {nb::borrow(owner)}});
    if (status != KY_ERROR_VALUE) return;  // on a device that has failed, nothing runs any more
    postponed.emplace_back(nb::borrow(stream), nb::borrow(owner));
    note_growth();
  } catch (const std::exception&) {
    owner.inc_ref();  // nobody to tell, and a leak does less harm than reuse
  }
}

std::vector<nb::object> events_before(std::span<const Extent> extents, nb::handle stream) {
  std::vector<nb::object> events;
  for (const Lane& lane : lanes) {
    if (lane.stream.is(stream)) continue;
    const auto latest =
        std::find_if(lane.entries.rbegin(), lane.entries.rend(),
                     [&](const Entry& old) { return collide(old.extents, extents); });
    if (latest != lane.entries.rend()) events.push_back(latest->event);
  }
  return events;
}

void release_finished() {
  // Releasing an array may run any Python code, so that comes last, with the lanes in order again.
  std::vector<Entry> finished;
  for (Lane& lane : lanes) {
    while (!lane.entries.empty() && as_event(lane.entries.front().event).ready()) {
      finished.push_back(std::move(lane.entries.front()));
      lane.entries.pop_front();
      --length;
    }
  }
  lanes.remove_if([](const Lane& lane) { return lane.entries.empty(); });
}

void wait_for_writers(nb::handle array) {
  if (length == 0) return;
  const Extent all_host_memory = {{KY_DEVICE_CPU, 0}, 0, UINTPTR_MAX, false};
  const Extent extent = extent_of(array).value_or(all_host_memory);
  for (const nb::object& event : events_before({&extent, 1}, {})) as_event(event).wait();
}

bool tend() {
  for (const auto& [stream, owner] : std::exchange(postponed, {})) keep_behind(stream, owner);
  release_finished();
  is_tended = std::exchange(has_grown, false) || length > 0;
  return is_tended;
}

nb::list last_events() {
  // Making a tuple may collect garbage, and so change the lanes.
  std::vector<std::pair<nb::handle, nb::object>> ends;
  for (const Lane& lane : lanes) ends.emplace_back(lane.stream, lane.entries.back().event);
  nb::list list;
  for (const auto& [stream, event] : ends) list.append(nb::make_tuple(stream, event));
  return list;
}

void abandon() {
  const std::list<Lane> abandoned = std::exchange(lanes, {});
  length = 0;
  is_tended = false;
}

}  // namespace ky::python::backlog
