// The `kernelyard` command and the benchmark program, run as a user runs them.
#include <kernelyard/kernelyard.hpp>

#include <fstream>
#include <regex>
#include <set>
#include <string>

#include "cli/shell.hpp"
#include "support/emulation.hpp"

namespace {

using ky::test::contains;
using ky::test::field;
using ky::test::find_by;
using ky::test::Finished;
using ky::test::Json;
using ky::test::quote;
using ky::test::Shell;

/// Between them, every operation and option.
auto each_problem() {
  return Catch::Generators::values<std::string>({
      "gemm 3x17x9x33 --trans-a --trans-b --type f64 --alpha 0.5 --beta -1",
      "gemm 8x40x24 --type bf16 --out-type f32 --bias --activation gelu --packed",
      "gemm 1x40x24 --type f16",
      "gemm 9x10x300 --reproducible",
      "conv1x1 2x7x7x12x20 --bias --activation relu --packed",
      "conv1x1 1x9x9x8x8 --layout nhwc --stride 2",
      "scatter 100x500 --unique --out-of-range unchecked",
      "scatter 300x50 --width 5 --reduce max --arg --exclude-self --index-type i32 --skew skewed",
      "scatter 300x50 --width 4 --heads 3 --src-index --weight --packed",
      "scatter 30x50 --width 4 --outer 2 --elementwise --reduce mul --type i64",
      "scatter 300x50 --width 16 --sorted --locality runs --reduce mean --type f16",
      "scatter 100000x20000 --skew skewed --locality near",
      "gather 300x50 --width 7 --out-of-range skip",
      "gather 30x50 --width 3 --outer 2 --elementwise",
      "gemm 20x40x70 --format int4 --activations int8",
      "gemm 2x40x70 --format f16 --trans-b",
      "grouped_gemm 4x30x20x40 --bias --format int8",
      "scatter_softmax 300x50 --width 4",
      "scatter_softmax_grad 300x50 --packed",
      "gather_dot 300x50 --width 9",
      "gather_dot 300x50 --width 8 --heads 2 --out-of-range wrap",
      "lstm 5x3x7x9",
      "lstm 6x4x8x4 --layers 2 --bidirectional --lengths --type bf16",
  });
}

}  // namespace

TEST_CASE("report shows the plugins, the thread limit and what is cached") {
  const Shell shell;
  CHECK_THAT(shell.text("report"), contains("scalar") && contains("none yet"));
  const Json choice = shell.json("explain gemm 24x24x24");
  CHECK_THAT(shell.text("report --threads 3"),
             contains("3, limited by option") && contains(field(choice, "/problem")));
  const Json report = shell.json("report");
  CHECK(field(find_by(report["plugins"], "name", "scalar"), "/status") == "loaded");
  CHECK(field(report, "/cache/choices/0/kernel") == field(choice, "/kernel"));
}

TEST_CASE("a plugin path on the command line adds to the environment's") {
  const Shell shell;
  shell.write("first/one.so", "junk");
  shell.write("second/two.so", "junk");
  CHECK_THAT(shell.text("report --plugin-path first", "KERNELYARD_PLUGIN_PATH=$PWD/second"),
             contains("one.so") && contains("two.so"));
}

TEST_CASE("report names a file that is no plugin") {
  const Shell shell;
  shell.write("more/junk.so", "junk");
  CHECK_THAT(shell.text("report --plugin-path more"), contains("junk.so") && contains("rejected"));
}

TEST_CASE("explain shows the contenders, and on request why each of the rest lost") {
  const Shell shell;
  const std::string problem =
      "explain gemm 20x20x20 --bias --plugin-path " + quote(FAULTY_PLUGIN_PATH);
  const Json choice = shell.json(problem);
  CHECK(field(choice, "/source") == "measured");
  CHECK(choice["candidates"][0]["seconds"].get<double>() > 0);
  CHECK_THAT(shell.text(problem), contains("cache") && contains(field(choice, "/kernel")) &&
                                      contains("declined the problem") && !contains("has no bias"));
  const std::string all = shell.text(problem + " --all");
  CHECK_THAT(all, contains("has no bias or activation") && !contains("The rest"));
  for (const Json& candidate : choice["candidates"])
    CHECK_THAT(all, contains(field(candidate, "/kernel")));
  CHECK_THAT(shell.text("explain gemm 90x90x90 --tune off"), contains("an estimate"));
}

TEST_CASE("options reach the library") {
  const Shell shell;
  const Json gemm = shell.json("explain gemm 5x6x7 --trans-a --beta 2 --plugins scalar --tune off");
  CHECK(field(gemm, "/plugin") == "scalar");
  CHECK(gemm["example"]["operands"]["a"]["strides"] == Json::parse("[0, 1, 5]"));
  CHECK(gemm["example"]["attributes"]["beta"].get<double>() == 2);
  CHECK(field(shell.json("explain gemm 5x6x7 --kernel gemm=scalar"), "/source") == "pinned");
  CHECK_THAT(shell.text("explain scatter 100000x20000 --skew skewed --locality near --tune off"),
             contains("skewed, near each other"));
  const Json scatter =
      shell.json("explain scatter 90x40 --width 3 --reduce min --exclude-self --index-type i32");
  for (const auto& [name, value] : {std::pair("operands/index/shape/0", "90"),
                                    {"operands/index/slots", "40"},
                                    {"operands/index/type", "i32"},
                                    {"operands/src/shape/1", "3"},
                                    {"attributes/reduce", "min"},
                                    {"attributes/exclude_self", "1"}}) {
    CHECK(field(scatter["example"], std::string("/") + name) == value);
  }
}

TEST_CASE("bench runs every kind of problem on every plugin") {
  const Shell shell;
  const std::string problem = GENERATE(each_problem());
  CAPTURE(problem);
  const Json results = shell.json("bench " + problem + " --rounds 1 --tune off")["results"];
  const Json plugins = shell.json("report --plugins scalar")["plugins"];
  CHECK(results.size() == plugins.size());
  for (const Json& plugin : plugins) {
    const Json result = find_by(results, "plugin", plugin["name"]);
    CHECK(result.contains("seconds") == (plugin["status"] == "loaded"));
  }
}

TEST_CASE("bench times scatter on an edge list") {
  const Shell shell;
  shell.write("graph", "src,dst\n0,1\n1,2\n2,1\n");
  REQUIRE(shell.run("gzip graph").status == 0);
  const Json json = shell.json("bench --edges graph.gz --width 4 --rounds 1 --plugins scalar");
  CHECK(field(json, "/op") == "scatter");
  CHECK(json["bytes"].get<double>() == 3 * (4 * 4 + 8));
  CHECK(json["results"].size() == 1);
  CHECK_THAT(shell.text("bench --edges graph.gz --src-index --rounds 1"), contains("GB/s"));
  CHECK_THAT(shell.kernelyard("bench --edges graph.gz --sorted").err, contains("is not true"));
  CHECK_THAT(shell.kernelyard("bench --edges graph.gz --unique").err, contains("is not true"));
}

TEST_CASE("bench fails when plugins disagree") {
  const Shell shell;
  const std::string options = " --rounds 1 --tune off --plugin-path " + quote(FAULTY_PLUGIN_PATH);
  CHECK_THAT(shell.text("bench gemm 4x4x776" + options), contains("faulty"));
  const Finished finished = shell.kernelyard("bench gemm 4x4x777" + options);
  CHECK(finished.status == 1);
  CHECK_THAT(finished.err, contains("faulty/gemm_f32") && contains("different results"));
}

TEST_CASE("check fails a plugin that declines every problem") {
  const Finished finished =
      Shell().run("KY_TEST_DECLINE=1 " + quote(CLI_PATH) + " check " + quote(FAULTY_PLUGIN_PATH));
  CHECK(finished.status == 1);
  CHECK_THAT(finished.out, contains("FAILED") && contains("was told to decline"));
}

TEST_CASE("tune times a shape list once, unless forced") {
  const Shell shell;
  shell.write("shapes.csv", "m;n;k\n8;8;8\n40;50;60\nh;w;c_in;c_out\n3;5;20;100\n");
  const auto sources = [&](const std::string& more) {
    const Json tuned = shell.json("tune --shapes shapes.csv" + more);
    CHECK(tuned["choices"].size() == 4);  // the convolution in both layouts
    std::set<std::string> found;
    for (const Json& choice : tuned["choices"]) found.insert(field(choice, "/source"));
    return found;
  };
  CHECK(sources("").count("measured") == 1);
  CHECK(sources("") == std::set<std::string>{"cache"});
  CHECK(sources(" --force") == std::set<std::string>{"measured"});
  const Json later = shell.json("explain gemm 40x50x60");
  CHECK(field(later, "/source") == "cache");
  CHECK(field(later, "/full_size") == "true");
  const Finished finished = shell.kernelyard("tune --shapes shapes.csv");
  CHECK_THAT(finished.err, contains("2/4 gemm 40x50x60"));
  CHECK_THAT(finished.out, contains("4 of 4 tuned"));
  CHECK(shell.json("tune --shapes shapes.csv --layout nhwc")["choices"].size() == 3);
}

TEST_CASE("tune shows that a grouped product's time is one group's") {
  CHECK_THAT(Shell().kernelyard("tune grouped_gemm 4x64x24x40").out, contains("m=16 n=24 k=40"));
}

TEST_CASE("tune takes a list of LSTMs") {
  const Shell shell;
  shell.write("shapes.csv", "source,seq,batch,input,hidden\nmine,6,2,8,12\n");
  const Json choice = shell.json("tune --shapes shapes.csv --lengths")["choices"][0];
  CHECK(field(choice, "/label") == "lstm 6x2x8x12 --lengths");
  CHECK(field(choice, "/example/attributes/hidden") == "12");
  CHECK(choice["example"]["operands"].contains("lengths"));
  CHECK(field(shell.json("explain lstm 6x2x8x12 --lengths"), "/source") == "cache");
}

TEST_CASE("tune takes a report, and the program that wrote it then finds its choices cached") {
  const Shell shell;
  const std::string program = "explain " + GENERATE(each_problem()) + " --tune off --threads 1";
  CAPTURE(program);
  const Json before = shell.json(program, "KERNELYARD_REPORT=report.json");
  CHECK(field(before, "/source") == "estimate");
  const Json tuned = shell.json("tune --from report.json");
  CHECK(field(tuned, "/choices/0/problem") == field(before, "/problem"));
  CHECK(field(shell.json(program), "/source") == "cache");
}

TEST_CASE("each choice in a report of release 0.1 is replayed in the class that it names") {
  const Shell shell;
  Json report = Json::parse(std::ifstream(OLD_REPORT_PATH));
  const Json choices = report["choices"];
  // The same classes in today's words.
  const std::vector<std::string> names{
      "f64, batch 3-4, 17-24 rows, n 9-12, k 17-64, A and B transposed, adds to C",
      "bf16 to f32, 8 rows, n 33-48, k 17-64, packed, f32 bias, gelu",
      "f32, m and n 9-12, k 257-512, reproducible",
      "f32, batch 2, 17-24 rows, n 49-64, k 1-16, bias per row, relu",
      "f32, 25-32 rows, n 8, k 1-16, B transposed",
      ("f32, batch 2, 4 rows, n 9-12, k 1-16, B strided, bias per row, row by row, "
       "unaligned strides"),
      "max, f32, 257-512 updates, width 5, i32 index, excluding self, with arg",
      ("add, f32, 257-512 updates, width 4, outer 3-4, i32 index, unchecked, i32 source index, "
       "weighted, packed"),
      "mul, i64, 17-32 updates, width 4, outer 2, elementwise",
      "add, f32, 65537-131072 updates, skewed, near each other",
      "add, f32, 65-128 updates, unchecked, sparse, weighted, unique, sorted",
      "f32, 257-512 indices, width 7, bad indices skipped",
      "f32, 17-32 indices, width 3, outer 2, elementwise",
      "f32, 257-512 pairs, width 8, outer 2, indices wrap",
      "bf16, 2-7 steps, batch and hidden 4, input 5-8, with lengths, rows apart",
      "f32, 13-16 rows, n 33-48, k 1-16, packed, bias",
      "batch 3-4, hidden 9-16",
      "f32, 3 rows, n 33-48, k 1-16, packed, adds to C"};
  REQUIRE(names.size() == choices.size());
  auto name = names.begin();
  std::set<std::string> ops;
  for (const Json& choice : choices) {
    CAPTURE(choice, *name);
    ops.insert(field(choice, "/op"));
    report["choices"] = Json::array({choice});
    shell.write("old.json", report.dump());
    std::string options = " --plugins scalar";
    if (choice["op"] == "lstm_gates") options += " --kernel lstm_gates=scalar";
    if (choice["device"] != "cpu") options = " --device toy --plugin-path " + quote(TOY_PATH);
    // A busy machine may spoil the timing, which changes no class.
    const Finished tuned =
        shell.kernelyard("tune --from old.json" + options, "KERNELYARD_REPORT=new.json");
    CAPTURE(tuned.out, tuned.err);
    // Which cache holds a target depends on the machine.
    const auto class_of = [](const Json& any) {
      return std::regex_replace(field(any, "/problem"), std::regex(", target in \\w+"), "");
    };
    const Json replayed = Json::parse(shell.read("new.json"))["choices"];
    CHECK(std::ranges::count(replayed, *name++, class_of) == 1);
  }
  CHECK(ops.size() == 7);
  CHECK_THAT(shell.text("report --html /dev/stdout --from " + quote(OLD_REPORT_PATH)),
             contains(field(choices[0], "/problem")));
}

TEST_CASE("a program's typed calls are replayed in their own classes") {
  const Shell shell;
  const ky::Context context({.plugins = "scalar", .threads = 1, .tune = KY_OFF});
  std::vector<float> out(4096), in(4096);
  const std::vector<std::int32_t> index(40);
  const auto input = [&](const ky::Dims& shape) { return ky::Tensor(in.data(), shape); };
  ky::check(ky_sgemm(context.get(), KY_TRANS, KY_NO_TRANS, 5, 6, 7, 2, in.data(), 9, in.data(), 8,
                     1, out.data(), 11));
  context.gemm({out.data(), {2, 3, 20}}, input({2, 3, 9}),
               context.pack_matrix(input({20, 9}).transposed()));
  context.conv1x1({out.data(), {2, 6, 3, 3}}, input({2, 4, 5, 5}),
                  context.pack_matrix(input({6, 4, 1, 1})), {.stride_h = 2});
  context.scatter({out.data(), {3, 9, 4}},
                  context.pack_index(ky::Tensor(index), 9, ky::Tensor(index)), input({3, 7, 4}),
                  {.axis = -2});
  context.gather({out.data(), {5, 8}}, input({5, 30}), {index.data(), {5, 8}}, {.axis = 1});
  context.lstm(
      {out.data(), {3, 6, 4}}, input({3, 6, 5}),
      context.pack_lstm({{"weight_ih_l0", input({16, 5})}, {"weight_hh_l0", input({16, 4})}}),
      {.batch_first = true});
  shell.write("program.json", context.report());
  const Finished tuned = shell.kernelyard("tune --from program.json --plugins scalar",
                                          "KERNELYARD_REPORT=replay.json");
  CAPTURE(tuned.out, tuned.err);
  const Json met = Json::parse(context.report())["choices"];
  const Json replayed = Json::parse(shell.read("replay.json"))["choices"];
  CHECK(met.size() >= 6);
  for (const Json& choice : met) CHECK_NOTHROW(find_by(replayed, "problem", choice["problem"]));
}

TEST_CASE("tune passes over a choice among a program's own kernels") {
  const Shell shell;
  shell.write("report.json", R"({"schema": 1, "choices": [
      {"op": "lab.norms", "problem": "f32", "thread_limit": 1, "example": {}}]})");
  const Finished finished = shell.kernelyard("tune --from report.json");
  CHECK(finished.status == 0);
  CHECK_THAT(finished.err, contains("lab.norms f32 is skipped"));
}

TEST_CASE("check times the kernels that serve a problem, whatever their own operation") {
  const auto timed_by = [](const std::string& arguments) {
    const Json result = Shell().json("check " + arguments + " --plugins scalar --threads 1");
    std::set<std::string> ops;
    for (const Json& kernel : result["kernels"]) {
      if (kernel.contains("speed")) ops.insert(field(kernel, "/op"));
    }
    return ops;
  };
  CHECK(timed_by(quote(FAULTY_PLUGIN_PATH) + " conv1x1 1x4x4x5x6").contains("gemm"));
  CHECK(timed_by("scalar lstm 2x2x4x4") == std::set<std::string>{"lstm", "lstm_gates"});
}

TEST_CASE("tune goes on after a problem that fails, and says so") {
  const Shell shell;
  shell.write("shapes.csv", "20000000,20000000,9\n8,8,8\n");
  const Finished finished = shell.kernelyard("tune --shapes shapes.csv");
  CHECK(finished.status == 1);
  CHECK_THAT(finished.out, contains("but this machine has") && contains("1 of 2 tuned"));
}

TEST_CASE("tune fails if it can't keep what it found") {
  const Shell shell;
  shell.write("file", "");
  const Finished finished = shell.kernelyard("tune gemm 8x8x8 --cache-dir file/cache");
  CHECK(finished.status == 1);
  CHECK_THAT(finished.out, contains("not saved"));
}

TEST_CASE("a wrong call exits with 2 and names the mistake") {
  const Shell shell;
  shell.write("bad.csv", "m,n,k\n1,2,x\n");
  shell.write("cut.json", R"({"schema": 1, "choices": [)");
  shell.write("empty.json", R"({"schema": 1, "choices": []})");
  shell.write("newer.json", R"({"schema": 2})");
  shell.write("deep.json", std::string(100000, '['));
  const auto [arguments, message] = GENERATE(table<std::string, std::string>({
      {"", "Usage"},
      {"frobnicate", "frobnicate"},
      {"explain", "name an operation"},
      {"explain gemm", "needs a shape"},
      {"explain gemm 8x8", "MxNxK"},
      {"explain gemm 8x0x8", "the call is empty"},
      {"explain gemm 8x-1x8", "with sizes below"},
      {"explain gemm 8x8x8 --nonesuch", "--nonesuch"},
      {"explain --alpha 0.5 gemm 8x8x8 9", "not expected: 9"},
      {"explain lab.softmax 8 --scale 2", "no operation 'lab.softmax'"},
      {"explain lstm_gates 8", "a step of another"},
      {"explain gemm 8x8x8 --skew single", "--skew is only for"},
      {"explain gemm 8x8x8 --type i32", "i32"},
      {"explain gemm 8x8x8 --reduce max", "--reduce is only for scatter"},
      {"explain gemm 8x8x8 --plugins nonesuch", "nonesuch"},
      {"explain gemm 8x8x8 --threads 0", "--threads"},
      {"explain gemm 8x8x8 --alpha nan", "expected a number"},
      {"explain gemm 8x8x8 --device nonesuch", "nonesuch"},
      {"explain gemm 8x8x8 --layers 2", "--layers is only for lstm"},
      {"explain lstm 8x8x8", "STEPSxBATCHxINPUTxHIDDEN"},
      {"explain lstm 8x8x8x8 --type f64", "f64"},
      {"tune --device nonesuch", "nonesuch"},
      {"explain scatter 9x3 --unique", "can't be unique"},
      {"bench gemm 8x8x8 --plugins scalar,nonesuch", "nonesuch"},
      {"bench gemm 2000000000x2000000000x2000000000x9", "too large"},
      {"bench gemm 20000000x20000000x9", "of memory"},
      {"bench --edges missing", "cannot open missing"},
      {"tune --bias", "--bias is only for"},
      {"tune --shapes bad.csv", "bad.csv, line 2"},
      {"tune --from missing.json", "missing.json: No such file"},
      {"tune --from cut.json", "not a kernelyard report"},
      {"tune --from empty.json", "KERNELYARD_REPORT"},
      {"tune --from newer.json", "schema 2"},
      {"tune --from deep.json", "nests too deeply"},
  }));
  CAPTURE(arguments);
  const Finished finished = shell.kernelyard(arguments);
  CHECK(finished.status == 2);
  CHECK_THAT(finished.err, contains(message));
  CHECK(finished.out.empty());
}

TEST_CASE("each command has help") {
  const Shell shell;
  for (const std::string command : {"report", "explain", "tune", "bench"}) {
    CHECK_THAT(shell.text("--help"), contains(command));
    CHECK_THAT(shell.text(command + " --help"), contains("--json"));
  }
}

#ifdef BENCH_PATH

TEST_CASE("the benchmark suites run, with every peer's result right") {
  if (ky::test::is_emulated())
    return ky::test::skip("under qemu the suites' fixed work outlasts the time limit");
  const Shell shell;
  shell.write("tiny.edges", "0 1\n1 0\n2 1\n");
  const Finished finished = shell.run(
      quote(BENCH_PATH) +
      " all --use 0.01 --rounds 1 --threads 2 --cases 30 --json out.json --shape "
      "5x6x7:tn,3x5x6x7:nt,1x6x7,5x1x7"
      " --conv 1x4x4x5x6 --edges tiny.edges --widths 3 --only 'x7,>6,tiny,1000 adds,4x4x4,4 "
      "floats,L1,500 shapes,9001x17'");
  CAPTURE(finished.out, finished.err);
  REQUIRE(finished.status == 0);
  CHECK_THAT(finished.out, !contains("wrong result"));
  const Json suites = Json::parse(shell.read("out.json"))["suites"];
  for (const Json& suite : suites) {
    CAPTURE(field(suite, "/name"));
    const std::string name = suite["name"];
    if (name.starts_with("gpu-") || name.starts_with("device-")) continue;  // they need a GPU
    CHECK(suite["rows"].empty() == (name == "scatter-large"));
  }
  for (const char* const row : {"by name", "prepared by name", "gemm by name"}) {
    CHECK_NOTHROW(find_by(find_by(suites, "name", "overhead")["rows"], "comparison", row));
  }
  const Json rows = find_by(suites, "name", "scatter-rows");
  CHECK(field(rows, "/summary/0/worst/case") == "tiny width 3");
  CHECK(field(rows, "/rows/0/rivals/0/name") == "plain C loop");
}

TEST_CASE("the benchmarks refuse to time a wrong result") {
  const Shell shell;
  const Finished finished =
      shell.run("KERNELYARD_PLUGIN_PATH=" + quote(FAULTY_PLUGIN_PATH) + " " + quote(BENCH_PATH) +
                " gemm --shape 4x4x777 --peers none --plugins faulty --tune off");
  CHECK(finished.status == 1);
  CHECK_THAT(finished.err, contains("faulty/gemm_f32 x1 gave a wrong result"));
}

#endif
