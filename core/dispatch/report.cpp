#include "dispatch/report.hpp"

#include <unistd.h>

#include <cstdio>
#include <cstring>

#include "context.hpp"
#include "json.hpp"
#include "ops/names.hpp"
#include "registry/cpu.hpp"
#include "runtime/fork.hpp"
#include "runtime/system.hpp"
#include "text.hpp"

namespace ky::core {
namespace {

Json of_strings(const std::vector<std::string>& strings) {
  return Json::array(strings, [](const std::string& string) { return Json(string); });
}

Json of_candidate(const Candidate& candidate) {
  Json json{{"plugin", candidate.kernel->plugin->name},
            {"kernel", candidate.kernel->name},
            {"threads", candidate.threads}};
  if (!candidate.rejected.empty()) {
    json.add("rejected", candidate.rejected);
  } else if (candidate.seconds > 0) {
    json.add("seconds", candidate.seconds);
  } else {
    json.add("estimate", candidate.estimate);
  }
  return json;
}

Json of_choice(const Choice& choice) {
  const Candidate& winner = choice.winner();
  Json json{{"op", choice.op},
            {"problem", choice.problem},
            {"device", name_of(choice.device)},
            {"plugin", winner.kernel->plugin->name},
            {"kernel", winner.kernel->name},
            {"threads", winner.threads},
            {"thread_limit", choice.thread_limit},
            {"source", choice.source},
            {"full_size", choice.full_size}};
  if (!choice.timed_on.empty()) json.add("timed_on", choice.timed_on);
  if (!choice.note.empty()) json.add("note", choice.note);
  Json candidates = Json::array(choice.ranked, of_candidate);
  for (const Candidate& loser : choice.rejected) candidates.push_back(of_candidate(loser));
  json.add("candidates", candidates);
  json.add("example", Json::verbatim(choice.example));
  return json;
}

Json of_kernel(const Kernel& kernel) {
  return {{"name", kernel.name},
          {"op", kernel.op},
          {"type", kernel.type == 0 ? "any" : type_name(kernel.type)},
          {"reproducible", (kernel.flags & KY_KERNEL_REPRODUCIBLE) != 0},
          {"half_accumulate", (kernel.flags & KY_KERNEL_HALF_ACCUMULATE) != 0}};
}

Json of_devices(const std::vector<const Plugin*>& plugins) {
  Json devices = Json::array();
  for (const Plugin* plugin : plugins) {
    if (plugin->driver == nullptr || plugin->own_driver == nullptr) continue;
    for (const Device& device : plugin->driver->devices()) {
      devices.push_back({{"name", device.name},
                         {"plugin", plugin->name},
                         {"device_type", device.id.device_type},
                         {"device_id", device.id.device_id},
                         {"model", device.info.model},
                         {"version", device.info.version},
                         {"memory_bytes", device.info.memory_bytes},
                         {"software", (device.info.flags & KY_DEVICE_IS_SOFTWARE) != 0},
                         {"note", device.info.note}});
    }
  }
  return devices;
}

Json of_plugin(const Plugin* plugin) {
  return {{"name", plugin->name},
          {"path", plugin->path.string()},
          {"device", plugin->device.empty() ? "cpu" : plugin->device},
          {"status", status_name(plugin->status)},
          {"reason", plugin->reason},
          {"kernels", Json::array(plugin->kernels, of_kernel)}};
}

Json of_finding(const Finding& finding) {
  const bool skipped = finding.outcome == Finding::Outcome::skipped;
  return {{"name", finding.kernel.view()},
          {"op", finding.op.view()},
          {"type", finding.type == 0 ? "any" : type_name(finding.type)},
          {"status", finding.bad() ? "failed"
                     : skipped     ? "skipped"
                                   : "passed"},
          {"problems", finding.problems},
          {"reason", finding.reason.view()}};
}

Json of_cache_line(const CacheEntry::Line& line) {
  Json json{{"plugin", line.plugin}, {"kernel", line.kernel}, {"threads", line.threads}};
  if (line.rejected.empty()) json.add("seconds", line.seconds);
  if (!line.rejected.empty()) json.add("rejected", line.rejected);
  return json;
}

Json of_cache_entry(const CacheEntry& entry) {
  const CacheEntry::Line& winner = entry.lines.front();
  return {{"op", entry.key.op},
          {"problem", entry.key.problem},
          {"device", entry.device},
          {"plugin", winner.plugin},
          {"kernel", winner.kernel},
          {"threads", winner.threads},
          {"thread_limit", entry.key.thread_limit},
          {"full_size", entry.full_size},
          {"current", entry.current},
          {"timed_on", entry.timed_on},
          {"candidates", Json::array(entry.lines, of_cache_line)}};
}

Json of_copy(const Record::Copy& copy) {
  return {{"op", copy.op},
          {"argument", copy.argument},
          {"reason", copy.reason},
          {"count", copy.count},
          {"bytes", copy.bytes}};
}

const char* tune_name(Tune tune) {
  switch (tune) {
    case Tune::on:
      return "on";
    case Tune::off:
      return "off";
    case Tune::full:
      return "full";
    case Tune::force:
      return "force";
  }
  return "?";
}

Json of_options(const Options& options) {
  std::vector<std::string> pins;
  pins.reserve(options.pins.size());
  for (const Pin& pin : options.pins) pins.push_back(pin.spelling());
  return {{"plugins", join(options.plugins, ",")},
          {"kernel", join(pins, ",")},
          {"tune", tune_name(options.tune)},
          {"reproducible", options.reproducible},
          {"offload", options.offload},
          {"half_accumulate", options.half_accumulate}};
}

Json of_cpu(const Cpu& cpu) {
  return {{"name", cpu.name},
          {"features", of_strings(cpu.features)},
          {"caches", {{"l1", cpu.l1_bytes}, {"l2", cpu.l2_bytes}, {"l3", cpu.l3_bytes}}}};
}

struct ExitReport {
  std::shared_ptr<const Context> context;
  std::string file;
  pid_t process;
};

ExitReport* exit_report = nullptr;

// Nobody is left to return an error to, and the user did ask for the file, so this one prints.
[[gnu::destructor]] void write_exit_report() {
  if (exit_report == nullptr) return;
  try {
    std::string file = exit_report->file;
    const bool per_process = file.find("%p") != std::string::npos;
    if (!per_process && exit_report->process != getpid()) return;  // it is the parent's file
    for (auto at = file.find("%p"); at != std::string::npos; at = file.find("%p")) {
      file.replace(at, 2, std::to_string(getpid()));
    }
    write_file(file, report_json(*exit_report->context) + "\n");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "kernelyard: KERNELYARD_REPORT: %s\n", error.what());
  }
}

}  // namespace

std::string report_json(const Context& context) {
  const Yard& yard = context.yard();
  const auto cached = yard.cache.entries();  // first, as it may leave notes
  const Record::Contents record = yard.record.contents();
  const ThreadLimit threads = context.thread_limit();
  const Json report{
      {"schema", 1},
      {"version", ky_version()},
      {"cpu", of_cpu(this_cpu())},
      {"threads", {{"count", threads.count}, {"limited_by", threads.limited_by}}},
      {"options", of_options(context.options())},
      {"plugins", Json::array(yard.registry.plugins(), of_plugin)},
      {"devices", of_devices(yard.registry.plugins())},
      {"choices",
       Json::array(record.choices, [](const auto& choice) { return of_choice(*choice); })},
      {"cache",
       {{"path", yard.cache.folder().string()}, {"choices", Json::array(cached, of_cache_entry)}}},
      {"tuning", {{"seconds", record.tuning_seconds}, {"races", record.races}}},
      {"copies", Json::array(record.copies, of_copy)},
      {"notes", of_strings(record.notes)},
  };
  return report.text();
}

std::string devices_json(const Context& context) {
  return of_devices(context.yard().registry.plugins()).text();
}

std::string choice_json(const Choice& choice) { return of_choice(choice).text(); }

std::string check_json(const Plugin& plugin, const std::vector<Finding>& findings) {
  std::string_view reason = plugin.reason;
  Json kernels = Json::array();
  for (const Finding& finding : findings) {
    if (finding.kernel.view().empty()) {
      reason = finding.reason.view();
    } else {
      kernels.push_back(of_finding(finding));
    }
  }
  const Json check{{"schema", 1},
                   {"name", plugin.name},
                   {"path", plugin.path.string()},
                   {"device", plugin.device.empty() ? "cpu" : plugin.device},
                   {"reason", reason},
                   {"kernels", kernels}};
  return check.text();
}

char* for_caller(const std::string& text) {
  char* copy = strdup(text.c_str());
  if (copy == nullptr) throw std::bad_alloc();
  return copy;
}

void report_at_exit(const Context& context, bool is_default) {
  const auto file = environment("KERNELYARD_REPORT");
  if (!file) return;
  auto kept = context.shared_from_this();  // before the lock, which destroying a context takes
  const auto lock = lock_state();
  if (exit_report == nullptr) {
    exit_report = new ExitReport{nullptr, std::filesystem::absolute(*file), getpid()};
  }
  if (is_default || !exit_report->context) exit_report->context.swap(kept);
}

}  // namespace ky::core
