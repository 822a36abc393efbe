// The `kernelyard` command: every option is declared here. docs/cli.md is the manual.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <new>

#include "commands.hpp"
#include "names.hpp"
#include "text_table.hpp"

namespace cli {
namespace {

using workload::InputError;
using Ops = std::vector<std::string>;

constexpr const char* kShapeHelp =
    "gemm: [BATCHx]MxNxK; conv1x1: NxHxWxC_INxC_OUT; lstm: STEPSxBATCHxINPUTxHIDDEN; "
    "the others: COUNTxSLOTS";

/// Declares a command's options that describe a problem, and knows which operations take each.
class ProblemParser {
 public:
  ProblemParser(CLI::App& command, ProblemOptions& options) : command_(command), o_(options) {
    command.add_option("op", o_.op, "The operation")
        ->check(CLI::IsMember({"gemm", "conv1x1", "scatter", "gather", "gather_dot", "lstm"}));
    shape_ = command.add_option("shape", o_.shape, kShapeHelp);
    command.add_option("--type", o_.type, "Of the values, or of an LSTM's weights")
        ->check(CLI::IsMember(kTypes.words))
        ->capture_default_str();
    ops_ = {"gemm", "conv1x1", "scatter"};
    flag("--packed", o_.packed, "Pack B, the weights or the index beforehand");
    declare_products();
    declare_indexed();
    declare_lstm();
  }

  /// For after parsing. An option that would have no effect is an error.
  void finish(bool needs_op, bool has_shape_list) const {
    if (o_.op.empty() && !o_.edges.empty()) o_.op = "scatter";
    if (o_.op.empty() && needs_op) {
      throw InputError("name an operation and a shape, like `kernelyard " + command_.get_name() +
                       " gemm 512x512x512`");
    }
    if (!o_.op.empty() && o_.shape.empty() && o_.edges.empty()) {
      throw InputError(o_.op + " needs a shape (" + kShapeHelp + ")");
    }
    for (const auto& [option, ops] : scopes_) {
      if (option->count() == 0 || std::ranges::count(ops, o_.op) > 0) continue;
      if (has_shape_list && std::ranges::count(for_shape_lists_, option) > 0) continue;
      throw InputError(option->get_name() + " is only for " + joined(ops, ", "));
    }
  }

 private:
  void declare_products() {
    ops_ = {"gemm", "conv1x1"};
    word("--out-type", o_.out_type, kTypes, "f32, to get it from a half type");
    flag("--bias", o_.bias, "Add a bias to each column or channel");
    word("--activation", o_.activation, kActivations, "Applied last");
    ops_ = {"conv1x1"};
    word("--layout", o_.layout, kLayouts, "Of the images; nchw, or both for a shape list");
    ops_ = {"gemm"};
    const auto finite = [](const std::string& text) {
      return std::isfinite(std::strtod(text.c_str(), nullptr)) ? "" : "expected a finite number";
    };
    scoped(command_.add_option("--alpha", o_.alpha, "Scales A B (default 1)"))->check(finite);
    scoped(command_.add_option("--beta", o_.beta, "Scales the old C (default 0)"))->check(finite);
    for (const auto& scope : scopes_) for_shape_lists_.push_back(scope.first);
    flag("--trans-a", o_.trans_a, "A is stored [k, m]");
    flag("--trans-b", o_.trans_b, "B is stored [n, k]");
    ops_ = {"conv1x1"};
    size("--stride", o_.stride, "In both directions");
  }

  void declare_indexed() {
    ops_ = {"scatter", "gather", "gather_dot"};
    auto* const edges =
        scoped(command_.add_option("--edges", o_.edges, "An edge list, in place of the shape"))
            ->type_name("FILE")
            ->excludes(shape_);
    size("--width", o_.width, "Elements in a row (default 1)");
    word("--index-type", o_.index_type, kIndexTypes, "Of the indices");
    word("--out-of-range", o_.out_of_range, kRangeModes, "What a bad index would mean");
    word("--skew", o_.skew, kSkews, "How the index spreads over the slots")->excludes(edges);
    word("--locality", o_.locality, kLocalities, "How one index follows another")->excludes(edges);
    ops_ = {"scatter", "gather_dot"};
    auto* const heads = size("--heads", o_.heads, "Rows are [heads, width]");
    ops_ = {"scatter", "gather"};
    size("--outer", o_.outer, "A dimension before the indexed axis")->excludes(heads);
    flag("--elementwise", o_.elementwise, "An index for each element, not each row")
        ->excludes(edges);
    ops_ = {"scatter"};
    word("--reduce", o_.reduce, kReductions, "How updates combine");
    flag("--exclude-self", o_.exclude_self, "A slot that is hit forgets its old value");
    flag("--unique", o_.unique, "No slot is hit twice");
    flag("--sorted", o_.sorted, "The index never falls");
    flag("--src-index", o_.src_index, "Gather the updates by a second index: an edge's source");
    flag("--weight", o_.weight, "Scale each update");
    flag("--arg", o_.arg, "Record the winners of min or max");
  }

  void declare_lstm() {
    ops_ = {"lstm"};
    scoped(command_.add_option("--layers", o_.layers, "Stacked (default 1)"))
        ->check(CLI::Range(std::int64_t{1}, workload::kMaxLayers).description(""));
    flag("--bidirectional", o_.bidirectional, "Each layer runs both ways");
    for_shape_lists_.push_back(flag("--lengths", o_.lengths, "Sequences of unequal lengths"));
  }

  CLI::Option* scoped(CLI::Option* option) {
    scopes_.emplace_back(option, ops_);
    return option->group("For " + joined(ops_, ", "));
  }

  CLI::Option* flag(const char* name, bool& value, const char* help) {
    return scoped(command_.add_flag(name, value, help));
  }

  CLI::Option* size(const char* name, std::int64_t& value, const char* help) {
    return scoped(command_.add_option(name, value, help))
        ->check(CLI::Range(std::int64_t{1}, workload::kMaxSize).description(""));
  }

  CLI::Option* word(const char* name, std::string& value, const Names& names, const char* help) {
    return scoped(command_.add_option(name, value, help))
        ->check(CLI::IsMember(names.words))
        ->capture_default_str();
  }

  CLI::App& command_;
  ProblemOptions& o_;
  CLI::Option* shape_;
  Ops ops_;  ///< those that take the options being declared
  std::vector<std::pair<const CLI::Option*, Ops>> scopes_;
  std::vector<const CLI::Option*> for_shape_lists_;
};

/// Adds a command with the options that all share. They beat the KERNELYARD_* variables.
CLI::App& add_command(CLI::App& app, const char* name, const char* help, Arguments& args) {
  CLI::App& command = *app.add_subcommand(name, help);
  ky::Options& o = args.context;
  const auto add_plugin_path = [&o](std::vector<std::string> paths) {
    for (std::string& path : paths) path = std::filesystem::absolute(path);
    // The variable is also how the wheel's command passes on other packages' plugins.
    if (const char* more = secure_getenv("KERNELYARD_PLUGIN_PATH")) paths.emplace_back(more);
    o.plugin_path = joined(paths, ":");
  };
  const auto set_cache_dir = [&o](const std::string& path) {
    o.cache_dir = std::filesystem::absolute(path);
  };
  command.add_flag("--json", args.json, "Print JSON");
  command.add_option("--plugins", o.plugins, "Allow only these, like scalar,avx2");
  command.add_option("--kernel", o.kernel, "Pin operations, like gemm=avx2 or gemm=PLUGIN/KERNEL");
  command.add_option("--threads", o.threads, "The most that a call uses")
      ->check(CLI::Range(1, 4096));
  command.add_flag_callback(
      "--reproducible", [&o] { o.reproducible = KY_ON; },
      "Only kernels with a fixed order of sums");
  command.add_flag_callback(
      "--offload", [&o] { o.offload = KY_ON; }, "Let device plugins compete for host data");
  command.add_flag_callback(
      "--half-accumulate", [&o] { o.half_accumulate = KY_ON; },
      "Allow f16 kernels that sum short runs in f16");
  command
      .add_option_function<std::vector<std::string>>("--plugin-path", add_plugin_path,
                                                     "Another plugin, or a folder of them")
      ->allow_extra_args(false)
      ->check(CLI::ExistingPath);
  command.add_option_function<std::string>("--cache-dir", set_cache_dir, "Where choices are kept");
  return command;
}

void add_device(CLI::App& command, Arguments& args) {
  command
      .add_option("--device", args.device, "Keep the operands on this one, like cuda or vulkan:1")
      ->type_name("NAME");
}

void add_tune_mode(CLI::App& command, Arguments& args) {
  const auto set = [&args](const std::string& mode) {
    args.context.tune = kTuneModes.value_of(mode);
  };
  command
      .add_option_function<std::string>("--tune", set, "How to choose; `on` is as a program does")
      ->check(CLI::IsMember(kTuneModes.words));
}

void add_tune_sources(CLI::App& command, Arguments& args) {
  command.add_option("--shapes", args.shape_files, "Lists of GEMM, convolution or LSTM shapes")
      ->type_name("FILE");
  command.add_option("--from", args.report_files, "Reports, as KERNELYARD_REPORT=FILE writes them")
      ->type_name("FILE");
  command.add_flag("--force", args.force, "Time again what the cache already has");
}

void add_html_options(CLI::App& command, Arguments& args) {
  auto* const html =
      command.add_option("--html", args.html_file, "Write a page with each problem's candidates")
          ->type_name("FILE")
          ->excludes("--json");
  command
      .add_option("--from", args.saved_report, "Draw a report that KERNELYARD_REPORT=FILE wrote")
      ->type_name("FILE")
      ->needs(html);
}

/// A command whose options are declared, and what to do once they are parsed.
struct Command {
  const CLI::App& app;
  std::function<int()> run;
};

Command add_report(CLI::App& app, Arguments& args) {
  CLI::App& command =
      add_command(app, "report", "Show the CPU, plugins, devices and cached choices", args);
  add_html_options(command, args);
  return {command, [&args] { return run_report(args); }};
}

Command add_explain(CLI::App& app, Arguments& args) {
  CLI::App& command =
      add_command(app, "explain", "Show one problem's candidates, and why each lost", args);
  add_device(command, args);
  add_tune_mode(command, args);
  return {command, [&args, problem = ProblemParser(command, args.problem)] {
            problem.finish(true, false);
            return run_explain(args);
          }};
}

Command add_tune(CLI::App& app, Arguments& args) {
  CLI::App& command = add_command(
      app, "tune", "Time problems at full size and cache the choices; by default, common ones",
      args);
  add_device(command, args);
  add_tune_sources(command, args);
  return {command, [&args, problem = ProblemParser(command, args.problem)] {
            problem.finish(false, !args.shape_files.empty());
            return run_tune(args);
          }};
}

Command add_bench(CLI::App& app, Arguments& args) {
  CLI::App& command = add_command(app, "bench", "Time one problem on every plugin", args);
  add_device(command, args);
  add_tune_mode(command, args);
  command.add_option("--rounds", args.rounds, "Of timing")
      ->check(CLI::Range(1, 10000))
      ->capture_default_str();
  return {command, [&args, problem = ProblemParser(command, args.problem)] {
            problem.finish(true, false);
            return run_bench(args);
          }};
}

Command add_check(CLI::App& app, Arguments& args) {
  CLI::App& command = add_command(
      app, "check", "Verify each of a plugin's kernels, and time it against the winner", args);
  command.add_option("plugin", args.plugin, "Its file, or the name of one that is found")
      ->required();
  add_device(command, args);
  return {command, [&args, problem = ProblemParser(command, args.problem)] {
            problem.finish(false, false);
            return run_check(args);
          }};
}

Command add_new_plugin(CLI::App& app, Arguments& args) {
  CLI::App& command = *app.add_subcommand("new-plugin", "Write a folder that builds into a plugin");
  command.add_option("name", args.plugin, "Of the plugin and its folder")->required();
  command.add_option("--op", args.plugin_op, "A GEMM microkernel, or a whole scatter kernel")
      ->check(CLI::IsMember({"gemm", "scatter"}))
      ->capture_default_str();
  command.add_option("--backend", args.backend, "cuda starts from the built-in f32 GEMM kernel")
      ->check(CLI::IsMember({"cpu", "cuda"}))
      ->capture_default_str();
  command.add_option("--tile", args.tile, "The microkernel's ROWSxCOLUMNS (default 6x16)");
  command.add_flag("--json", args.json, "Print JSON");
  return {command, [&args] { return run_new_plugin(args); }};
}

int run(int argc, char** argv) {
  CLI::App app("Shows, times and tunes the kernels that kernelyard chooses from.", "kernelyard");
  app.set_version_flag("--version", std::string("kernelyard ") + ky_version());
  app.require_subcommand(0, 1);
  Arguments args;
  const std::array commands{add_report(app, args), add_explain(app, args),
                            add_tune(app, args),   add_bench(app, args),
                            add_check(app, args),  add_new_plugin(app, args)};
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kSuccess : kWrongCall;
  }
  for (const Command& command : commands) {
    if (command.app.parsed()) return command.run();
  }
  std::fputs(app.help().c_str(), stderr);
  return kWrongCall;
}

int fail(const char* message, ExitStatus status) {
  std::fprintf(stderr, "kernelyard: %s\n", message);
  return status;
}

}  // namespace
}  // namespace cli

int main(int argc, char** argv) try {
  const int status = cli::run(argc, argv);
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
  return cli::fail("cannot write to standard output", cli::kFailedCheck);
} catch (const workload::InputError& error) {
  return cli::fail(error.what(), cli::kWrongCall);
} catch (const ky::Error& error) {
  const bool callers = error.status() <= KY_ERROR_NO_KERNEL;
  return cli::fail(error.what(), callers ? cli::kWrongCall : cli::kFailedCheck);
} catch (const std::bad_alloc&) {
  return cli::fail("out of memory", cli::kFailedCheck);
} catch (const std::exception& error) {
  return cli::fail(error.what(), cli::kFailedCheck);
}
