#include "dispatch/selector.hpp"

#include <cfenv>
#include <cmath>
#include <ctime>
#include <utility>

#include "context.hpp"
#include "dispatch/tuner.hpp"
#include "dispatch/tuning_turn.hpp"
#include "error.hpp"

namespace ky::core {
namespace {

constexpr double region_seconds = 2e-6;         // what opening a parallel region costs
constexpr double least_work_per_thread = 6e-6;  // below this, a thread isn't worth waking
constexpr double longest_wait_for_a_turn = 30.0;

/// Verification feeds kernels NaNs and expects rounding to nearest, whatever the host has set.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;
  ~DefaultFloatEnvironment() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_{};
};

class Selector {
 public:
  Selector(const Context& context, const Request& request, int thread_limit)
      : context_(context),
        options_(context.options()),
        yard_(context.yard()),
        request_(request),
        profile_(request.op->profile(request)),
        verifier_(yard_.verdicts, request, profile_, context.host().serial_table(),
                  options_.reproducible),
        field_(context.field(*request.op, request.home)),
        key_{request.op->kernel_op, profile_.class_name, thread_limit, ""} {
    blank_.device = request.home;
    blank_.op = request.op->name;
    blank_.problem = profile_.class_name;
    blank_.example = profile_.example;
    blank_.thread_limit = thread_limit;
  }

  Choice select(Effort effort) {
    gather_candidates();
    if (candidates_.empty()) fail_for_lack_of_kernels(blank_);

    Choice choice = decide(effort);
    if (choice.ranked.empty()) fail_for_lack_of_kernels(choice);
    choice.rejected.insert(choice.rejected.end(), declined_.begin(), declined_.end());
    if (field_.pin != nullptr) choice.source = "pinned";
    return choice;
  }

 private:
  Choice decide(Effort effort) {
    if (effort == Effort::estimate) return estimated("the class's kernels decline this problem");
    if (pins_threads()) return estimated("the kernel and the threads are given");
    if (auto choice = cached()) return *std::move(choice);
    if (options_.tune == Tune::off) return estimated("tuning is off");
    if (effort == Effort::untimed) return for_now("its stream was being captured");

    const TuningTurn turn(yard_.cache.folder(),
                          effort == Effort::patient ? longest_wait_for_a_turn : 0);
    if (!turn) return for_now("another thread or process was tuning");
    if (auto choice = cached()) return *std::move(choice);  // by whoever had the last turn
    try {
      Choice choice = measured();
      return choice.ranked.empty() ? estimated("no kernel could be timed") : choice;
    } catch (const std::bad_alloc&) {
      return estimated("there was not enough memory to time it");
    } catch (const Failure& failure) {
      if (failure.status() != KY_ERROR_MEMORY) throw;
      return estimated("the device had too little memory to time it");
    }
  }

  [[nodiscard]] bool pins_threads() const {
    return field_.pins_kernel() && options_.tune == Tune::off &&
           context_.thread_limit().limited_by == std::string_view("option");
  }

  [[nodiscard]] Binding bind(const Kernel& kernel) const {
    return {kernel, *request_.op, request_.problem, context_.host().table(), 1, request_.home};
  }

  void gather_candidates() {
    const Plugin* last = nullptr;
    for (const Kernel* kernel : field_.kernels) {
      const bool suits = kernel->type == 0 || kernel->type == profile_.type;
      if (!suits && !field_.pins_kernel()) continue;
      const Binding binding = bind(*kernel);
      const char* reason = suits ? objection_to(binding, options_) : "is for another element type";
      if (reason == nullptr) add_thread_counts(binding);
      if (reason != nullptr) declined_.push_back({.kernel = kernel, .rejected = reason});

      if (std::exchange(last, kernel->plugin) == kernel->plugin) continue;
      key_.field +=
          text("{}@{}{}{} ", last->name, last->build, last->linked_builds, last->examined_builds);
      if (binding.device == nullptr) continue;
      key_.field +=
          text("{} {} ", binding.stages() ? "staged to" : "on", binding.device->identity());
      if (binding.device->has_failed() || binding.device->driver.is_inherited())
        key_.field += "(lost) ";
    }
    key_.field += field_.pins_kernel() ? field_.pin->kernel : "any";
    if (options_.reproducible) key_.field += " reproducible";
    if (options_.half_accumulate) key_.field += " half_accumulate";

    // By estimate. Kernels without one come last, and the tuner never skips them.
    std::stable_sort(candidates_.begin(), candidates_.end(), [](auto& a, auto& b) {
      return a.estimate > 0 && (b.estimate == 0 || a.estimate < b.estimate);
    });
  }

  /// One thread, the most that the work can keep busy, and a half and a quarter of that.
  void add_thread_counts(const Binding& binding) {
    const Kernel& kernel = *binding.kernel;
    const double serial = binding.estimate();
    const int limit = (kernel.flags & KY_KERNEL_THREADED) != 0 ? key_.thread_limit : 1;
    if (pins_threads()) return candidates_.push_back({&kernel, limit, serial});

    const double busy = (serial > 0 ? serial : profile_.work * 1e-9) / least_work_per_thread;
    const int most = static_cast<int>(std::min<double>(limit, busy));
    for (const int threads : {most, most / 2, most / 4}) {
      if (threads < 2) break;
      const double estimate = serial / std::pow(threads, 0.9) + region_seconds;
      candidates_.push_back({&kernel, threads, serial > 0 ? estimate : 0});
    }
    candidates_.push_back({&kernel, 1, serial});
  }

  /// An entry lists only kernels that passed verification on this CPU, in these very builds.
  [[nodiscard]] std::optional<Choice> cached() {
    if (options_.tune == Tune::force) return std::nullopt;
    const auto entry = yard_.cache.find(key_);
    if (!entry || (options_.tune == Tune::full && !entry->full_size)) return std::nullopt;
    if (entry->expires != 0 && entry->expires <= std::time(nullptr) && options_.tune != Tune::off)
      return std::nullopt;

    Choice choice = blank_;
    for (const CacheEntry::Line& line : entry->lines) {
      const auto match = std::find_if(candidates_.begin(), candidates_.end(), [&](auto& other) {
        return other.kernel->name == line.kernel && other.kernel->plugin->name == line.plugin;
      });
      if (match == candidates_.end()) continue;
      const bool vouched_for = match->kernel->plugin->can_be_vouched_for();
      if (!vouched_for && line.rejected.empty() && !verifier_.fault(*match->kernel).empty()) {
        return std::nullopt;
      }
      (line.rejected.empty() ? choice.ranked : choice.rejected)
          .push_back({match->kernel, line.threads, 0, line.seconds, line.rejected});
    }
    if (choice.ranked.empty()) return std::nullopt;
    choice.source = "cache";
    choice.timed_on = entry->timed_on;
    choice.full_size = entry->full_size;
    if (entry->expires != 0) choice.standing = Standing::disturbed;
    return choice;
  }

  Choice measured() {
    Choice choice = blank_;
    choice.source = "measured";
    if (request_.queue != nullptr) request_.queue->drain();
    const double start = now();
    const Race race{request_, profile_, context_.host().table(), options_.tune != Tune::on};
    rank_by_timing(race, candidates_, verifier_, choice);
    if (verifier_.device_failed()) {
      choice.standing = Standing::disturbed;
      choice.note = "a device failed during the race, so this is soon timed again";
    }
    if (!choice.ranked.empty()) yard_.cache.store(key_, choice);
    yard_.record.add_race(now() - start);
    return choice;
  }

  Choice estimated(const char* why) {
    Choice choice = blank_;
    choice.note = why;
    rank_by_estimate(candidates_, verifier_, choice);
    return choice;
  }

  Choice for_now(const char* why) {
    Choice choice = estimated(why);
    choice.standing = Standing::provisional;
    return choice;
  }

  [[noreturn]] void fail_for_lack_of_kernels(const Choice& choice) const {
    std::vector<std::string> reasons;
    for (const Plugin* plugin : field_.plugins) {
      if (plugin->reason.empty()) continue;
      reasons.push_back(text("{}: {}", plugin->name, plugin->reason));
    }
    for (const auto* group : {&choice.rejected, &declined_}) {
      for (const Candidate& loser : *group) {
        const Kernel& kernel = *loser.kernel;
        std::string line = text("{}/{}: {}", kernel.plugin->name, kernel.name, loser.rejected);
        if (!contains(reasons, line)) reasons.push_back(std::move(line));
      }
    }
    if (reasons.empty()) reasons.emplace_back("no allowed plugin has a kernel for it");
    fail(KY_ERROR_NO_KERNEL, "no kernel accepts {} ({}){}:\n  {}", choice.op, choice.problem,
         request_.home != nullptr ? " on " + request_.home->name : "", join(reasons, "\n  "));
  }

  const Context& context_;
  const Options& options_;
  Yard& yard_;
  const Request& request_;
  Profile profile_;
  Verifier verifier_;
  const Field& field_;
  CacheKey key_;
  Choice blank_;
  std::vector<Candidate> candidates_, declined_;
};

}  // namespace

Choice select(const Context& context, const Request& request, int thread_limit, Effort effort) {
  const DefaultFloatEnvironment environment;
  return Selector(context, request, thread_limit).select(effort);
}

}  // namespace ky::core
