#include "replay.hpp"

#include <array>
#include <cstdint>

#include "json.hpp"
#include "names.hpp"
#include "workload/index_pattern.hpp"
#include "workload/input_file.hpp"

namespace cli {
namespace {

using workload::Array;
using workload::InputError;
using Triple = std::array<std::int64_t, 3>;

/// The library's limit on a tensor's elements.
constexpr std::int64_t kMaxExtent = std::int64_t{1} << 57;

/// Json's own conversion would cast a fraction, or a number that doesn't fit.
std::int64_t integer_in(const Json& value, const char* field, std::int64_t least,
                        std::int64_t most) {
  const bool fits = value.is_number_unsigned() ? value.get<std::uint64_t>() <= INT64_MAX
                                               : value.is_number_integer();
  const std::int64_t number = fits ? value.get<std::int64_t>() : 0;
  if (fits && number >= least && number <= most) return number;
  throw InputError(std::string(field) + " is " + value.dump(-1, ' ', true).substr(0, 40) +
                   "; expected a whole number from " + std::to_string(least) + " to " +
                   std::to_string(most));
}

std::int64_t size_of(const Json& example, const char* field, std::int64_t most = kMaxExtent) {
  return integer_in(example.at(field), field, 1, most);
}

template <std::size_t Rank = 3>
std::array<std::int64_t, Rank> strides_of(const Json& example, const char* field) {
  std::array<std::int64_t, Rank> strides{};
  for (std::size_t dim = 0; dim < Rank; ++dim) {
    strides[dim] = integer_in(example.at(field).at(dim), field, -8 * kMaxExtent, 8 * kMaxExtent);
  }
  return strides;
}

ky_type type_of(const Json& example, const char* field = "type") {
  return kTypes.value_of(example.at(field));
}

workload::Gemm replay_gemm(const Json& e) {
  const std::int64_t batch = size_of(e, "batch");
  const std::int64_t m = size_of(e, "m"), n = size_of(e, "n"), k = size_of(e, "k");
  const auto matrices = [&](const char* name, const char* type, std::int64_t rows,
                            std::int64_t cols) {
    return Array(type_of(e, type), {batch, rows, cols}, strides_of(e, name));
  };
  return {matrices("c", "c_type", m, n),
          matrices("a", "type", m, k),
          matrices("b", "type", k, n),
          e.contains("bias_type") ? matrices("bias", "bias_type", m, n) : Array(),
          e.at("alpha"),
          e.at("beta"),
          kActivations.value_of(e.at("activation")),
          e.at("packed")};
}

/// A convolution that kernels saw whole. Its stride is already in x's strides.
workload::Conv1x1 replay_conv1x1(const Json& e) {
  const std::int64_t c_out = size_of(e, "c_out"), c_in = size_of(e, "c_in");
  const auto images = [&](const char* name, const char* type, std::int64_t channels) {
    return Array(type_of(e, type),
                 {size_of(e, "images"), channels, size_of(e, "rows"), size_of(e, "cols")},
                 strides_of<4>(e, name));
  };
  return {images("out", "out_type", c_out), images("x", "type", c_in),
          Array(type_of(e), {c_out, c_in}, strides_of<2>(e, "weight")),
          e.contains("bias_type") ? Array(type_of(e, "bias_type"), {c_out}) : Array(),
          kActivations.value_of(e.at("activation"))};
}

/// The report's box of [outer, axis, inner], as tensors of [axis, outer, inner]. In that order,
/// `outer` can also stand for heads.
class Box {
 public:
  explicit Box(const Json& example)
      : example_(example),
        outer_(size_of(example, "outer")),
        count_(size_of(example, "count")),
        inner_(size_of(example, "inner")) {}

  [[nodiscard]] std::int64_t count() const { return count_; }

  [[nodiscard]] Array operand(ky_type type, std::int64_t length, const Triple& s) const {
    return {type, {length, outer_, inner_}, {s[1], s[0], s[2]}};
  }

  /// One number for each update, or for each update and head.
  [[nodiscard]] Array per_update(const Triple& s) const {
    if (s[0] == 0 || outer_ == 1) return {type_of(example_), {count_}, {s[1]}};
    return {type_of(example_), {count_, outer_}, {s[1], s[0]}};
  }

  [[nodiscard]] Array index() const {
    const ky_type type = kIndexTypes.value_of(example_.at("index_type"));
    const Triple s = strides_of(example_, "index");
    Array index = s[0] == 0 && s[2] == 0 ? Array(type, {count_}, {s[1]}) : operand(type, count_, s);
    fill_index(index, 0, size_of(example_, "slots"),
               {kSkews.value_of<workload::Skew>(example_.value("skew", "even")),
                kLocalities.value_of<workload::Locality>(example_.value("locality", "random")),
                example_.value("unique", false), example_.value("sorted", false)});
    return index;
  }

  [[nodiscard]] Array random_index(const Json& type, std::int64_t slots, std::uint64_t seed) const {
    return workload::make_index(kIndexTypes.value_of(type), count_, slots, {.seed = seed});
  }

  [[nodiscard]] ky_range range() const { return kRangeModes.value_of(example_.at("out_of_range")); }

 private:
  const Json& example_;
  std::int64_t outer_, count_, inner_;
};

workload::Scatter replay_scatter(const Json& e) {
  const Box box(e);
  const bool fused = e.contains("src_index_type");
  const std::int64_t slots = size_of(e, "slots");
  const std::int64_t src_slots = fused ? size_of(e, "src_slots") : box.count();
  return {box.operand(type_of(e), slots, strides_of(e, "target")),
          box.index(),
          box.operand(type_of(e), src_slots, strides_of(e, "src")),
          fused ? box.random_index(e.at("src_index_type"), src_slots, 2) : Array(),
          e.contains("weight") ? box.per_update(strides_of(e, "weight")) : Array(),
          e.contains("arg") ? box.operand(KY_I64, slots, strides_of(e, "arg")) : Array(),
          {0, kReductions.value_of(e.at("reduce")), e.at("include_self"), box.range(),
           e.at("unique"), e.at("sorted")},
          e.at("packed")};
}

workload::Gather replay_gather(const Json& e) {
  const Box box(e);
  return {box.operand(type_of(e), box.count(), strides_of(e, "out")),
          box.operand(type_of(e), size_of(e, "slots"), strides_of(e, "src")),
          box.index(),
          {0, box.range()}};
}

workload::GatherDot replay_gather_dot(const Json& e) {
  const Box box(e);
  const auto rows = [&](const Json& side) {
    return box.operand(type_of(e), size_of(side, "slots"), strides_of(side, "strides"));
  };
  const auto index = [&](const Json& side, std::uint64_t seed) {
    return box.random_index(side.at("index_type"), size_of(side, "slots"), seed);
  };
  const Triple out = strides_of(e, "out");
  return {Array(type_of(e), {box.count(), size_of(e, "outer")}, {out[1], out[0]}),
          rows(e.at("a")),
          index(e.at("a"), 1),
          rows(e.at("b")),
          index(e.at("b"), 2),
          box.range()};
}

/// The example of a gate step has no steps or input, since its class doesn't depend on them.
workload::Lstm replay_lstm(const Json& e) {
  const bool whole = e.contains("steps");
  const auto size = [&](const char* field) { return size_of(e, field, workload::kMaxSize); };
  const workload::LstmShape shape{whole ? size("steps") : 2, size("batch"),
                                  size(whole ? "input" : "hidden"), size("hidden")};
  workload::Lstm lstm = make_lstm(shape, whole ? type_of(e) : KY_F32, e.at("lengths"));
  const ky::Dims y = lstm.y.tensor().shape(), x = lstm.x.tensor().shape();
  if (whole) {
    lstm.y = Array(KY_F32, y, strides_of(e, "y"));
    lstm.x = Array(KY_F32, x, strides_of(e, "x"));
  } else if (e.at("dense") == false) {
    lstm.y = Array(KY_F32, y, {2 * lstm.y.stride(0), 2 * lstm.y.stride(1), 2});
  }
  return lstm;
}

workload::Problem replay(const Json& choice) try {
  const std::string op = choice.at("op");
  const Json& example = choice.at("example");
  if (op == "conv1x1" && example.contains("images")) return replay_conv1x1(example);
  if (op == "gemm" || op == "conv1x1") return replay_gemm(example);
  if (op == "scatter") return replay_scatter(example);
  if (op == "gather") return replay_gather(example);
  if (op == "gather_dot") return replay_gather_dot(example);
  if (op == "lstm" || op == "lstm_gates") return replay_lstm(example);
  throw InputError("this version has no operation '" + op + "'");
} catch (const Json::exception& error) {
  throw InputError(std::string("its example is damaged: ") + error.what());
}

/// Copying a value recurses, and adding a field searches those before it, so a report's depth and
/// the width of its objects must be bounded. The parser's own callback would take quadratic time.
void check_structure(std::string_view text, const std::string& path) {
  constexpr std::size_t kMaxDepth = 32, kMaxFields = 256;
  std::vector<std::size_t> fields{0};  // of each value that is open
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') quoted = !quoted;
    if (quoted) continue;
    if (c == '{' || c == '[') fields.push_back(0);
    if ((c == '}' || c == ']') && fields.size() > 1) fields.pop_back();
    if (fields.size() > kMaxDepth + 1) {
      throw InputError(path + " is not a kernelyard report: it nests too deeply");
    }
    if (c == ':' && ++fields.back() > kMaxFields) {
      throw InputError(path + " is not a kernelyard report: an object has too many fields");
    }
  }
}

}  // namespace

Json read_report(const std::string& path) {
  workload::InputFile file(path, kMaxReportMib);
  std::string text;
  for (auto block = file.read(); !block.empty(); block = file.read()) text += block;
  check_structure(text, path);
  Json report = Json::parse(text);
  if (report.at("schema") != 1) {
    throw InputError(path + " has schema " + text_of(report, "schema") + "; expected 1");
  }
  return report;
}

std::vector<TuningJob> jobs_from_report(const std::string& path) try {
  const Json report = read_report(path);
  if (report.at("choices").empty()) {
    throw InputError(path + " has no choices; run your program with KERNELYARD_REPORT=FILE set, " +
                     "and pass the file that it writes");
  }
  const bool half_accumulate =
      report.value("options", Json::object()).value("half_accumulate", false);
  std::vector<TuningJob> jobs;
  for (const Json& choice : report.at("choices")) {
    TuningJob& job = jobs.emplace_back();
    job.label = text_of(choice, "op") + " " + text_of(choice, "problem");
    job.build = [choice] { return replay(choice); };
    job.device = choice.value("device", "cpu");
    job.options.threads = static_cast<std::int32_t>(size_of(choice, "thread_limit", INT32_MAX));
    if (choice.at("example").value("reproducible", false)) job.options.reproducible = KY_ON;
    if (half_accumulate) job.options.half_accumulate = KY_ON;
  }
  return jobs;
} catch (const Json::exception& error) {
  throw InputError(path + " is not a kernelyard report: " + error.what());
}

}  // namespace cli
