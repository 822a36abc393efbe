// `tune`: times problems at full size, so that later programs find their choices in the cache.
#include <unistd.h>

#include <set>

#include "device.hpp"
#include "problem_options.hpp"
#include "replay.hpp"
#include "workload/shape_list.hpp"

namespace cli {
namespace {

using Jobs = std::vector<TuningJob>;

TuningJob job_for(const Sample& sample) {
  return {sample.label(),
          [=](const ky::Context& context) { return make_problem(context, sample); }};
}

/// Each operation's usual problems, but for those that no allowed kernel accepts.
Jobs common_jobs(const ky::Context& context, const Arguments& args) {
  const auto given = args.problem.options.find("--type");
  const std::string type = given != args.problem.options.end() ? given->second.substr(1) : "any";
  Jobs jobs;
  for (const ky_op* op : workload::operations_of(context)) {
    for (const Sample& sample : workload::benchmarks_for(context, *op, type)) {
      jobs.emplace_back(job_for(sample)).is_optional = true;
    }
  }
  return jobs;
}

void add_shape_list(const ky::Context& context, const std::string& path, const Sample& given,
                    Jobs& jobs) {
  for (Sample sample : samples_of(workload::read_shape_list(path))) {
    for (const auto& [name, value] : given.options) {
      if (takes_option(workload::find_op(context, sample.op), name)) sample.options[name] = value;
    }
    // An option may have overridden all that sets a problem apart from the one before.
    if (jobs.empty() || jobs.back().label != sample.label()) jobs.push_back(job_for(sample));
  }
}

Jobs gather_jobs(const ky::Context& context, const Arguments& args) {
  Jobs jobs;
  if (!args.problem.op.empty()) {  // built now, since a mistake in it is a wrong call
    jobs.push_back({args.problem.label(),
                    [problem = make_problem(context, args.problem)](auto&) { return problem; }});
  }
  for (const std::string& path : args.shape_files)
    add_shape_list(context, path, args.problem, jobs);
  for (const std::string& path : args.report_files) {
    for (TuningJob& job : jobs_from_report(path)) {
      if (args.context.threads > 0) job.options.threads = args.context.threads;
      jobs.push_back(std::move(job));
    }
  }
  if (jobs.empty()) jobs = common_jobs(context, args);
  for (TuningJob& job : jobs) job.device = args.device.value_or(job.device);
  return jobs;
}

/// The choice, an "error", or why it was "skipped". One job's failure doesn't stop the others.
Json run_job(const ky::Context& context, const TuningJob& job) try {
  if (!job.build) return {{"skipped", "only the program that has its kernels can time them"}};
  const Placement placed(context, job.build(context), context.device(job.device));
  const ky::Context own = context.with(job.options);
  const auto call = job.is_optional ? try_call(own, placed.problem()) : Call(own, placed.problem());
  if (!call) return {{"skipped", "no allowed kernel accepts it"}};
  Json result = Json::parse(call->prepared().explain());
  if (result.contains("note")) result["error"] = "not timed: " + text_of(result, "note");
  return result;
} catch (const std::exception& error) {
  return {{"error", error.what()}};
}

/// Shows progress on standard error: a bar on a terminal, and a line for each job elsewhere.
Json run_jobs(const ky::Context& context, const Jobs& jobs) {
  const bool on_terminal = isatty(STDERR_FILENO) != 0;
  Json results = Json::array();
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    const std::string step = fmt::format("{}/{} {}", i + 1, jobs.size(), jobs[i].label);
    const std::string bar(24 * i / jobs.size(), '#');
    fmt::print(stderr, "{}",
               on_terminal ? fmt::format("[{:.<24}] {:.50}", bar, step) : step + "\n");
    Json result{{"label", jobs[i].label}};
    result.update(run_job(context, jobs[i]));
    if (on_terminal) std::fputs("\r\x1b[K", stderr);
    if (result.contains("skipped")) {
      fmt::print(stderr, "note: {} is skipped: {}\n", jobs[i].label, text_of(result, "skipped"));
    } else {
      results.push_back(std::move(result));
    }
  }
  return results;
}

/// The library carries on when it can't write its cache, but here the cache is the whole point.
void require_saved(const Json& cache, Json& result) {
  if (!result.contains("timed_on")) return;
  const bool saved = std::ranges::any_of(cache.at("choices"), [&](const Json& entry) {
    return entry.at("problem") == result.at("problem") && entry.value("current", true) &&
           entry.at("full_size") == result.at("full_size") &&
           entry.at("thread_limit") == result.at("thread_limit");
  });
  if (!saved) result["error"] = "timed, but not saved in " + text_of(cache, "path");
}

/// A time is that of one call of the kernel, and a problem may take many: one for each group, say.
void print_choices(const Json& results) {
  TextTable table{{"problem", "kernel", "threads", "source", "time", "timed on"}};
  for (const Json& result : results) {
    if (result.contains("error")) {
      table.push_back({text_of(result, "label"), "failed: " + text_of(result, "error")});
      continue;
    }
    std::string time;
    for (const Json& candidate : result.value("candidates", Json::array())) {
      if (kernel_of(candidate) == kernel_of(result) && candidate.contains("seconds") &&
          candidate.at("threads") == result.at("threads")) {
        time = workload::format_seconds(candidate.at("seconds"));
      }
    }
    table.push_back({text_of(result, "label"), kernel_of(result), text_of(result, "threads"),
                     text_of(result, "source"), time, text_of(result, "timed_on")});
  }
  print_table(table);
}

void print_places(const Json& results, const Json& report) {
  std::set<std::string> places;
  for (const Json& result : results) {
    if (runs_on(report, result) != "cpu") places.insert(describe_place(report, result));
  }
  for (const std::string& place : places) fmt::print("Timed on {}\n", place);
}

}  // namespace

ExitStatus run_tune(const Arguments& args, const ky::Context& context) {
  const Jobs jobs = gather_jobs(context, args);
  if (args.device) static_cast<void>(context.device(*args.device));  // one error, not one a job
  Json results = run_jobs(context.with({.tune = args.force ? KY_TUNE_FORCE : KY_TUNE_FULL}), jobs);

  const Json report = Json::parse(context.report());
  for (Json& result : results) require_saved(report.at("cache"), result);
  const std::string cache = text_of(report.at("cache"), "path");
  const double seconds = report.at("tuning").at("seconds");
  const auto failed = std::ranges::count_if(results, [](auto& r) { return r.contains("error"); });
  if (args.json) {
    print_json({{"schema", 1},
                {"cache", {{"path", cache}}},
                {"tuning", report.at("tuning")},
                {"devices", report.at("devices")},
                {"choices", results}});
  } else {
    print_choices(results);
    fmt::print("\n{} of {} tuned, in {}. The cache is {}\n", results.size() - failed,
               results.size(), workload::format_seconds(seconds), cache);
    print_places(results, report);
  }
  print_notes(report);
  const bool found_no_kernel = results.empty() && args.report_files.empty();
  return failed == 0 && !found_no_kernel ? kSuccess : kFailedCheck;
}

}  // namespace cli
