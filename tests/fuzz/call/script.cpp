#include "fuzz/call/script.hpp"

#include <array>
#include <kernelyard/types.hpp>

#include "fuzz/target.hpp"
#include "support/operations.hpp"

namespace ky::fuzz {
namespace {

using Values = std::array<std::vector<std::int64_t>, KY_MAX_OPERANDS>;

/// The integers of a small sample, where the operation has its own way to make valid ones.
Values integers_filled_by(const ky_op& op, const ky_op_problem& problem) {
  Values values;
  std::array<void*, KY_MAX_OPERANDS> operands{};
  if (op.fill == nullptr) return {};
  ky_op_problem wide = problem;
  for (std::size_t i = 0; i < test::named(op.operands).size(); ++i) {
    ky_layout& own = wide.operands[i];
    if (own.type == 0) continue;
    const std::int64_t count = test::elements_in(own);
    if (count <= 0 || count >= 4096) return {};
    if (!is_floating(own.type)) own.type = KY_I64;
    values[i].resize(test::offset_of(own, count - 1) + 1);
    operands[i] = values[i].data();
  }
  op.fill(&wide, operands.data());
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (wide.operands[i].type != KY_I64) values[i].clear();
  }
  return values;
}

}  // namespace

const std::string* Line::find(std::string_view key) const {
  for (const Field& field : fields) {
    if (field.key == key) return &field.value;
  }
  return nullptr;
}

std::vector<std::int64_t> Line::numbers(std::string_view key) const {
  std::vector<std::int64_t> all;
  const std::string* list = find(key);
  for (std::string_view rest = list != nullptr ? list->c_str() : ""; !rest.empty();) {
    const std::string word = take(rest, ',');
    char* end = nullptr;
    std::int64_t value = std::strtoll(word.c_str(), &end, 10);
    if (*end == '^') value = value / 2 << (std::strtoull(end + 1, nullptr, 10) % 64);
    all.push_back(value);
  }
  return all;
}

std::int64_t Line::number(std::string_view key, std::int64_t otherwise) const {
  const std::vector<std::int64_t> all = numbers(key);
  return all.empty() ? otherwise : all[0];
}

double Line::real(std::string_view key, double otherwise) const {
  const std::string* value = find(key);
  if (value == nullptr) return otherwise;
  return has(*value, "^") ? static_cast<double>(number(key)) : std::atof(value->c_str());
}

void Line::set(const std::string& key, const std::string& value) {
  std::erase_if(fields, [&](const Field& field) { return field.key == key; });
  fields.push_back({key, value});
}

Script parse_script(std::string_view text) {
  Script script;
  do {
    const std::string row = take(text, '\n');
    std::string_view words = row;
    Line& line = script.emplace_back(Line{take(words, ' '), {}});
    while (!words.empty()) {
      const std::string word = take(words, ' ');
      std::string_view value = word;
      const std::string key = take(value, '=');
      line.set(key, std::string(value));
    }
  } while (!text.empty());
  return script;
}

Script script_for(const ky_op& op, const ky_op_problem& problem) {
  Script script{{op.name, {}}};
  for (std::size_t i = 0; i < test::named(op.attributes).size(); ++i) {
    if (op.attributes[i].sample_only != 0) continue;
    script[0].set(op.attributes[i].name, std::to_string(problem.attributes[i]));
  }
  const Values values = integers_filled_by(op, problem);
  for (std::size_t i = 0; i < test::named(op.operands).size(); ++i) {
    const ky_layout& own = problem.operands[i];
    if (own.type == 0) continue;
    script.push_back({op.operands[i].name,
                      {{"type", type_name(own.type)},
                       {"shape", joined({own.shape, own.shape + own.ndim})},
                       {"strides", joined({own.strides, own.strides + own.ndim})}}});
    if (!values[i].empty()) script.back().set("values", joined(values[i]));
  }
  return script;
}

std::string joined(const std::vector<std::int64_t>& numbers) {
  std::string text;
  for (const auto number : numbers) text += (text.empty() ? "" : ",") + std::to_string(number);
  return text;
}

}  // namespace ky::fuzz
