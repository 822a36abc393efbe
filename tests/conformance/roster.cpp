#include "conformance/roster.hpp"

#include <cstdlib>
#include <map>
#include <nlohmann/json.hpp>

namespace ky::test {
namespace {

std::string plugin_path() {
  // These are trusted, and too slow to verify twice.
  setenv("KERNELYARD_ISOLATE", "0", 1);
  const char* extra = std::getenv("KY_TEST_PLUGIN_PATH");
  return extra != nullptr ? extra : KY_EMULATED_PLUGINS;
}

ky_type parse_type(const std::string& name) {
  static const std::map<std::string, ky_type> types = {
      {"any", 0},        {"f32", KY_F32}, {"f64", KY_F64}, {"f16", KY_F16},
      {"bf16", KY_BF16}, {"i32", KY_I32}, {"i64", KY_I64}};
  return types.at(name);
}

int share() {
  const char* percent = std::getenv("KY_TEST_SHARE");
  return percent != nullptr ? std::stoi(percent) : 100;
}

}  // namespace

std::string device_under_test() {
  const char* name = std::getenv("KY_TEST_DEVICE");
  return name != nullptr ? name : "";
}

Roster::Roster(const std::string& op, bool reproducible)
    : root_({.tune = KY_OFF,
             .reproducible = reproducible ? KY_ON : KY_OFF,
             .plugin_path = plugin_path()}),
      reproducible_(reproducible) {
  const bool on_device = !device_.empty();
  if (on_device) static_cast<void>(root_.with({.plugins = device_}).devices());
  const Leeway loosest{.subnormals = on_device, .any_order = on_device && !reproducible};
  const nlohmann::json report = nlohmann::json::parse(root_.report());
  for (const nlohmann::json& plugin : report.at("plugins")) {
    const std::string name = plugin.at("name");
    if (on_device ? name != device_ : plugin.at("device") != "cpu") continue;
    if (plugin.at("status") == "rejected" || (on_device && plugin.at("status") != "loaded")) {
      faults_ += name + " is not loaded: " + plugin.at("reason").dump() + "\n";
    }
    if (plugin.at("status") != "loaded") continue;
    const std::size_t before = entrants_.size();
    for (const nlohmann::json& kernel : plugin.at("kernels")) {
      if (kernel.at("op") != op && (op != "conv1x1" || kernel.at("op") != "gemm")) continue;
      const bool in_order = kernel.at("reproducible"), half_sums = kernel.at("half_accumulate");
      if (reproducible && !in_order) continue;
      const std::string pin = name + "/" + kernel.at("name").get<std::string>();
      enter(pin, parse_type(kernel.at("type")),
            {.kernel = op + "=" += pin, .half_accumulate = half_sums ? KY_ON : KY_OFF},
            {on_device, on_device && !in_order, half_sums});
    }
    if (entrants_.size() > before) enter(name + " alone", 0, {.plugins = name}, loosest);
  }
  if (entrants_.empty() && !on_device) faults_ += "no plugin has a kernel for " + op;
  enter("the tuner's choice", 0, {.plugins = device_, .tune = KY_ON}, loosest);
  tuner_ = entrants_.back();
  entrants_.pop_back();
}

void Roster::enter(const std::string& name, ky_type type, Options options, Leeway leeway) {
  Entrant entrant{name, type, options.kernel.has_value(), {}, leeway};
  for (std::size_t team = 0; team < kThreads.size(); ++team) {
    options.threads = kThreads[team];
    entrant.contexts[team] = root_.with(options);
  }
  entrants_.push_back(entrant);
}

bool Roster::run(Trial& trial, Entrant& entrant, std::size_t team, bool prepared) {
  for (const Expected& output : trial.outputs) output.reset();
  ky_status status = KY_OK;
  std::string fault = "succeeded in spite of a bad index";
  try {
    (prepared ? trial.prepare_and_call : trial.call)(entrant.contexts[team]);
  } catch (const Error& error) {
    status = error.status();
    fault = error.what();
  }
  // A kernel that fails the core's own verification is wrong, and hasn't just declined.
  if (status == KY_ERROR_NO_KERNEL && (entrant.is_pinned || !device_.empty()) &&
      fault.find("verif") == std::string::npos) {
    return false;
  }
  if (status == trial.status) {
    fault.clear();
    for (Expected& output : trial.outputs) {
      fault += output.fault(entrant.leeway);
      if (reproducible_ && device_.empty() && fault.empty()) output.demand_same_bits();
    }
  }
  if (!fault.empty() && ++entrant.faults <= 2 && faults_.size() < 6000) {
    faults_ += "trial " + std::to_string(examined_) + ", " + entrant.name + ", " +
               std::to_string(kThreads[team]) + " threads" + (prepared ? ", prepared: " : ": ") +
               fault + "\n  " + trial.text + "\n";
  }
  return true;
}

bool Roster::wants_next() {
  const bool wanted = Random(offered_++).percent(share());
  has_dropped_ |= !wanted;
  return wanted;
}

void Roster::examine(Trial trial) {
  const bool prepared = examined_ % 5 == 0;
  const std::size_t team = 1 + examined_ % 2;
  std::vector<Entrant*> willing;
  for (Entrant& entrant : entrants_) {
    if (entrant.type != 0 && entrant.type != trial.type) continue;
    entrant.offers += trial.reaches_kernel;
    if (!run(trial, entrant, 0, prepared)) continue;
    entrant.trials += trial.reaches_kernel;
    if (device_.empty()) willing.push_back(&entrant);
  }
  // A pass of its own, because OpenMP restarts its threads whenever the team's size changes.
  for (Entrant* entrant : willing) run(trial, *entrant, team, prepared);
  if (examined_ % (device_.empty() ? 23 : 97) == 0) run(trial, tuner_, 1, prepared);
  ++examined_;
}

std::string Roster::idle_kernels(int least) const {
  std::string text;
  int offers = 0, trials = 0;
  for (const Entrant& entrant : entrants_) {
    if (!entrant.is_pinned || entrant.offers == 0) continue;
    offers += entrant.offers;
    trials += entrant.trials;
    if (entrant.trials >= least || has_dropped_ || !device_.empty()) continue;
    text += entrant.name + " took " + std::to_string(entrant.trials) + " trials\n";
  }
  return offers > 0 && trials == 0 ? "no kernel took a trial" : text;
}

}  // namespace ky::test
