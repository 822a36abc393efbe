// `kernelyard run`, on netlib's testers and on toy libraries. tests/python has it on NumPy's wheel.
#include <algorithm>
#include <csignal>
#include <filesystem>
#include <string>

#include "support/catch.hpp"
#include "support/emulation.hpp"
#include "support/sandbox.hpp"
#include "support/sanitizer.hpp"

namespace {

using ky::test::contains;
using ky::test::Finished;
using ky::test::quote;
using ky::test::Sandbox;

const std::string kRun = quote(CLI_PATH) + " run ";

// A sanitized library can't be loaded into a plain program, nor an emulated one into a native one.
// The toys are sanitized along with us.
bool can_preload() { return !ky::test::kSanitized && !ky::test::is_emulated(); }
constexpr const char* kCannotPreload = "other programs can't load this build's libraries";

std::string toy(const std::string& module, const std::string& its_case) {
  return " " + quote(TOY_FOLDER "/libtoy_module_" + module + ".so") + " " + its_case;
}

Finished run_toys(const std::string& options, const std::string& toys,
                  const std::string& variables = "") {
  return Sandbox().run(variables + " " + kRun + options + " -- " + quote(TOY_FOLDER "/toy_host") +
                       toys);
}

std::string tester_of(bool is_cblas, const std::string& routine) {
  const std::string type = routine.substr(0, 1), level = routine.ends_with("gemv") ? "2" : "3";
  return is_cblas ? "x" + type + "cblat" + level : "xblat" + level + type;
}

std::string tester_input(bool is_cblas, const std::string& routine) {
  const std::string sizes = "16.0\n7\n0 1 2 3 9 31 65\n";
  const std::string bands_and_increments = "1\n0\n4\n1 2 -1 -2\n";
  return std::string(is_cblas ? "" : "'summary'\n6\n") + "'snapshot'\n-1\nF\nF\nT\n" +
         (is_cblas ? "2\n" : "") + sizes + (routine.ends_with("gemv") ? bands_and_increments : "") +
         "3\n0.0 1.0 0.7\n3\n0.0 1.0 1.3\n";
}

}  // namespace

TEST_CASE("netlib's testers pass for each routine under run") {
  if (!can_preload()) return ky::test::skip(kCannotPreload);
  if (!std::filesystem::exists(NETLIB_PATH "/xblat3s")) {
    return ky::test::skip("netlib's testers were not found; install libblas-test");
  }
  const Sandbox sandbox;
  for (const std::string routine : {"sgemm", "dgemm", "sgemv", "dgemv", "ssyrk", "dsyrk"}) {
    for (const bool is_cblas : {false, true}) {
      const std::string tester = tester_of(is_cblas, routine);
      std::string name = is_cblas ? "cblas_" + routine : routine;
      if (!is_cblas) std::ranges::transform(name, name.begin(), toupper);
      sandbox.write("input", tester_input(is_cblas, routine) + name + "  T\n");
      const Finished finished =
          sandbox.run("LD_LIBRARY_PATH=" + quote(NETLIB_PATH) + " KERNELYARD_TUNE=0 " + kRun +
                      "--all -- " + quote(NETLIB_PATH "/" + tester) + " < input");
      const std::string verdicts = is_cblas ? finished.out : sandbox.read("summary");
      CAPTURE(name, verdicts, finished.err);
      const auto passed = [&](const char* what) { return contains(name + "  PASSED THE " + what); };
      CHECK_THAT(verdicts, passed("TESTS OF ERROR-EXITS") && !contains("*****"));
      CHECK_THAT(verdicts, passed(is_cblas ? "COLUMN-MAJOR COMPUTATIONAL" : "COMPUTATIONAL"));
      if (is_cblas) CHECK_THAT(verdicts, passed("ROW-MAJOR    COMPUTATIONAL"));
      CHECK_THAT(finished.err, contains(routine + ": took ") && !contains("took 0 "));
    }
  }
}

TEST_CASE("run reads one name at both widths in one process") {
  if (ky::test::is_emulated()) return ky::test::skip(kCannotPreload);
  const std::string its_case = GENERATE("square", "grouped", "strided");
  const Finished finished = run_toys("--all", toy("32", its_case) + toy("64", its_case));
  CAPTURE(its_case, finished.err);
  CHECK(finished.out == "right 0\nright 0\n");
  CHECK_THAT(finished.err, contains("took 2 of 2 calls"));
}

TEST_CASE("run serves 64 threads' first calls, and a forked child") {
  if (ky::test::is_emulated()) return ky::test::skip(kCannotPreload);
  const Finished taken = run_toys("--all", toy("32", "crowd"));
  CHECK(taken.out == "right 0\n");
  CHECK_THAT(taken.err, contains("took 1560 of 1560 calls"));
  CHECK_THAT(run_toys("", toy("64", "crowd")).out, contains("right"));
}

TEST_CASE("run reads a leading dimension beyond 32 bits") {
  if (ky::test::is_emulated()) return ky::test::skip(kCannotPreload);
  const Finished finished = run_toys("--all", toy("64", "far_apart"));
  if (finished.out.starts_with("no room")) return ky::test::skip("32 GiB can't be reserved here");
  CHECK(finished.out == "right 0\n");
}

TEST_CASE("run passes a call on to the caller's own private library") {
  if (ky::test::is_emulated()) return ky::test::skip(kCannotPreload);
  const Finished finished = run_toys(
      "--all",
      toy("32", "square") + toy("64", "square") + toy("32", "strided") + toy("64", "grouped"),
      "KERNELYARD_PLUGINS=nonesuch");
  CHECK(finished.out == "right 1\nright 1\nright 5\nright 6\n");
  CHECK_THAT(finished.err, contains("4 calls went on") && contains("nonesuch"));
}

TEST_CASE("run does not guess a width that it can't show") {
  if (ky::test::is_emulated()) return ky::test::skip(kCannotPreload);
  const Finished finished = run_toys("--all", toy("unknown", "square"));
  CHECK(finished.out == "right 1\n");
  CHECK_THAT(finished.err, contains("took 0 of 1 call") && contains("32 or 64 bits"));
}

TEST_CASE("run takes over from an untuned library unasked") {
  if (ky::test::is_emulated()) return ky::test::skip(kCannotPreload);
  const Finished finished = run_toys("", toy("32", "square"));
  CHECK_THAT(finished.out, contains("right"));
  CHECK(finished.err == "kernelyard: dgemm: took 1 of 1 call\n");
}

TEST_CASE("run leaves a vendor's threaded library alone") {
  if (ky::test::is_emulated()) return ky::test::skip(kCannotPreload);
  const Finished finished = run_toys("", toy("mkl", "square"));
  CHECK(finished.out == "right 1\n");
  CHECK_THAT(finished.err, contains("threads can't be shared"));
}

TEST_CASE("run passes on the arguments and the exit status") {
  if (!can_preload()) return ky::test::skip(kCannotPreload);
  const Sandbox sandbox;
  const Finished echoed = sandbox.run(kRun + R"(-- printf '%s|' --help '' '[a,b]' -- tune)");
  CHECK(echoed.out == "--help||[a,b]|--|tune|");
  CHECK_THAT(echoed.err, contains("nothing was reached") && contains("dynamic symbol"));
  const Finished quiet = sandbox.run(kRun + "--quiet sh -c 'exit 42'");
  CHECK(quiet.status == 42);
  CHECK(quiet.err == "");
  const Finished missing = sandbox.run(kRun + "-- ./nonesuch");
  CHECK(missing.status == 127);
  CHECK_THAT(missing.err, contains("cannot run ./nonesuch") && !contains("reached"));
  CHECK(sandbox.run(kRun + "-- /").status == 126);
  CHECK(sandbox.run(kRun + "--").status == 2);
}

TEST_CASE("run relays a signal and dies of the program's") {
  if (!can_preload()) return ky::test::skip(kCannotPreload);
  const Sandbox sandbox;
  sandbox.write("program", "trap 'exit 7' TERM; : > ready; while :; do sleep 0.01; done");
  const std::string signal_it = " & until [ -e ready ]; do sleep 0.01; done; kill $!; wait $!";
  CHECK(sandbox.run(kRun + "-- sh program" + signal_it).status == 7);
  const Finished killed = sandbox.run(kRun + "-- sh -c 'kill -USR1 $$'");
  CHECK(killed.status == 128 + SIGUSR1);
  CHECK_THAT(killed.err, contains("nothing was reached"));
}

TEST_CASE("run brings no C++ or OpenMP runtime into a program") {
  if (!can_preload()) return ky::test::skip(kCannotPreload);
  CHECK_THAT(Sandbox().run(kRun + "-- cat /proc/self/maps").out,
             contains("libkernelyard_run") && !contains("libstdc++") && !contains("omp.so"));
}

TEST_CASE("run works from a folder with a space in its name") {
  if (!can_preload()) return ky::test::skip(kCannotPreload);
  const Finished finished =
      Sandbox().run("mkdir -p 'a b/lib' && cp -a " + quote(LIB_FOLDER) +
                    "/libkernelyard*.so* 'a b/lib' && ln -s " + quote(LIB_FOLDER "/kernelyard") +
                    " 'a b/lib' && LD_LIBRARY_PATH=\"$PWD/a b/lib\" " + kRun +
                    "--all -- sh -c 'echo $LD_PRELOAD; exec \"$@\"' - " +
                    quote(TOY_FOLDER "/toy_host") + toy("32", "square"));
  CHECK(finished.out == "libkernelyard_run.so\nright 0\n");
}
