#include "helper/examination.hpp"

#include <map>

#include "dispatch/test_bed.hpp"
#include "error.hpp"
#include "helper/strict_host.hpp"
#include "ops/sweep.hpp"
#include "registry/libraries.hpp"
#include "registry/registry.hpp"
#include "text.hpp"

namespace ky::core {
namespace {

using Outcome = Finding::Outcome;

class Examination {
 public:
  explicit Examination(Progress& progress) : progress_(progress), finding_(progress.finding) {}

  void run(const char* path, int wanted) {
    progress_.doing = "while loading";
    Plugin plugin{std::filesystem::path(path)};
    if (plugin.status == Plugin::Status::inspected) plugin.load();
    if (!plugin.is_usable()) {
      return conclude(plugin.may_load_later ? Outcome::unsure : Outcome::failed, plugin.reason);
    }
    if (!plugin.device.empty()) start_device(plugin);
    conclude(Outcome::passed, "");
    finding_.kernel_count = static_cast<int>(plugin.kernels.size());
    for (int i = 0; i < finding_.kernel_count && !finding_.bad(); ++i) {
      if (wanted == every_kernel || wanted == i) examine(plugin.kernels[i]);
    }
  }

  void conclude(Outcome outcome, std::string_view reason) {
    finding_.outcome = outcome;
    finding_.reason = reason;
  }

 private:
  /// The plugin's own first device, or else that of the installed plugin whose guest it is.
  void start_device(const Plugin& plugin) {
    progress_.doing = "while starting its device";
    try {
      const Driver& driver = plugin.own_driver != nullptr
                                 ? Driver::start(plugin.own_driver, plugin.device, "")
                                 : Registry(Options()).device(plugin.device).driver;
      no_device_ = driver.trouble();
      if (plugin.own_driver == nullptr && driver.calls.run_guest == nullptr) {
        no_device_ = "its driver takes no guests";
      }
      if (no_device_.empty()) device_ = &driver.devices().front();
    } catch (const Failure& failure) {
      no_device_ = failure.what();
    }
  }

  void examine(const Kernel& kernel) {
    ++progress_.stage;
    progress_.doing = "before its first problem";
    finding_.kernel = kernel.name;
    finding_.op = kernel.op;
    finding_.type = kernel.type;
    finding_.problems = 0;

    if (!kernel.unmet_needs.empty()) return conclude(Outcome::skipped, kernel.unmet_needs);
    if (!no_device_.empty())
      return conclude(Outcome::skipped, text("has no device: {}", no_device_));
    conclude(Outcome::skipped, "is for an operation or a type that this version does not have");
    for (ky_type type = KY_F32; type <= KY_I64; ++type) {
      if (kernel.type != 0 && kernel.type != type) continue;
      for (const SweepProblem& problem : sweep_for(kernel.op, type)) {
        try_problem(kernel, problem);
        if (finding_.bad()) return;
      }
    }
    if (finding_.problems > 0) conclude(Outcome::passed, "");
  }

  /// Kernels of one operation share its problems and their expected results.
  const Sweep& sweep_for(const std::string& op, ky_type type) {
    if (op != swept_op_) sweeps_.clear();
    swept_op_ = op;
    if (!sweeps_.contains(type)) sweeps_.emplace(type, make_sweep(op, type));
    return sweeps_.at(type);
  }

  void try_problem(const Kernel& kernel, const SweepProblem& problem) {
    if (problem.reproducible && (kernel.flags & KY_KERNEL_REPRODUCIBLE) == 0) return;
    progress_.doing = "on " + problem.name;
    // Starting threads would take far longer than a small problem, whose tasks so run in turn.
    const ky_host* host = strict_host(problem.trial->work() > 1e4);
    const Binding binding(kernel, *problem.op, problem.trial->problem(), host, 1, device_);
    if (const char* reason = binding.objection()) {
      return conclude(Outcome::skipped, text("declines every sample problem: {}", reason));
    }
    static_cast<void>(binding.estimate());
    if (device_ != nullptr) ++progress_.stage;  // any problem may cost a device a compilation

    const int most_threads = (kernel.flags & KY_KERNEL_THREADED) != 0 ? 3 : 1;
    for (int threads = 1; threads <= most_threads; threads += 2) {
      const std::string where = text("on {}{}", problem.name, threads > 1 ? " with 3 threads" : "");
      progress_.doing = where;
      const std::string fault = run_once(kernel, host, threads, problem);
      if (fault.empty()) continue;
      return conclude(Outcome::failed, text("failed verification {}: {}", where, fault));
    }
    ++finding_.problems;
  }

  [[nodiscard]] std::string run_once(const Kernel& kernel, const ky_host* host, int threads,
                                     const SweepProblem& problem) const {
    const TestBed bed(*problem.op, problem.trial, problem.packed_slot, device_);
    if (device_ == nullptr) bed.reset();
    const TestBed::Run run = bed.ready(kernel, host, threads);
    const std::string fault = bed.bare_fault(run, bed.time(run, 1).status, problem.reproducible);
    return holds_scratch() ? "it did not release its scratch memory" : fault;
  }

  Progress& progress_;
  Finding& finding_;
  const Device* device_ = nullptr;
  std::string no_device_;  ///< why not, if the plugin needs one
  std::string swept_op_;
  std::map<ky_type, Sweep> sweeps_;
};

/// Those that have come since `before`, for the plugin or in the course of its work.
void list_libraries(const std::vector<std::string>& before, const char* plugin,
                    Progress& progress) {
  std::vector<std::string> added = loaded_libraries();
  std::erase_if(added, [&](auto& file) { return file == plugin || contains(before, file); });
  const std::string list = join(with_lookalikes(added), {"\0", 1});
  progress.libraries = list;
  if (progress.libraries.view().size() < list.size()) return;
  progress.finding.library_bytes = static_cast<int>(list.size());
}

}  // namespace

void examine(const char* path, int kernel, Progress& progress) {
  Examination examination(progress);
  try {
    const std::vector<std::string> before = loaded_libraries();
    examination.run(path, kernel);
    list_libraries(before, path, progress);
  } catch (const std::bad_alloc&) {
    examination.conclude(Outcome::unsure, text("ran out of memory {}", progress.doing.view()));
  } catch (const std::exception& error) {
    examination.conclude(Outcome::failed,
                         text("failed {}: {}", progress.doing.view(), error.what()));
  }
}

}  // namespace ky::core
