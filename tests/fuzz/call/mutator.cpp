// Changes a script in ways that tend to leave its shapes agreeing. Changes to single bytes would
// seldom get past the first check.
#include <algorithm>
#include <kernelyard/types.hpp>
#include <random>

#include "fuzz/call/caller.hpp"
#include "fuzz/call/checks.hpp"
#include "fuzz/target.hpp"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

namespace ky::fuzz {
namespace {

using Numbers = std::vector<std::int64_t>;

class Mutator {
 public:
  Mutator(Script& script, unsigned seed) : script_(script), random_(seed) {}

  void mutate() {
    Line& line = script_[script_.size() > 1 ? 1 + below(script_.size() - 1) : 0];
    if (below(200) == 0) return start_from_a_sample();
    switch (below(12)) {
      case 0:
      case 1:
      case 2:
        return resize_everywhere(line.numbers("shape"));
      case 3:
      case 4:
        return set_option();
      case 5:
      case 6:
        return line.set("strides", joined(layout_for(line.numbers("shape"))));
      case 7:
        return change_a_number(line, pick({"shape", "strides", "values"}));
      case 8:
        return place(line);
      case 9:
        return retype(line);
      case 10:
        return add_dimension();
      default:
        return remove_something();
    }
  }

 private:
  std::int64_t below(std::size_t bound) { return static_cast<std::int64_t>(random_() % bound); }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  /// Mostly small, and else beside a power of two at which something may overflow.
  std::int64_t number() {
    if (below(5) != 0) return below(pick({2, 4, 4, 8, 20, 70}));
    const std::uint64_t power = std::uint64_t{1}
                                << pick({0, 8, 12, 28, 31, 32, 40, 50, 54, 55, 56, 57, 62, 63});
    const std::uint64_t near = power + pick({-1, 0, 0, 1});
    return static_cast<std::int64_t>(below(5) == 0 ? -near : near);
  }

  void resize_everywhere(const Numbers& shape) {
    if (shape.empty()) return;
    const std::int64_t old = shape[below(shape.size())], fresh = number();
    for (Line& line : script_) {
      Numbers own = line.numbers("shape");
      if (std::ranges::count(own, old) == 0) continue;
      std::ranges::replace(own, old, fresh);
      line.set("shape", joined(own));
      if (line.find("strides") != nullptr) line.set("strides", joined(layout_for(own)));
    }
  }

  /// So an operation needs no file in the corpus.
  void start_from_a_sample() {
    const std::vector<const ky_op*> all = test::operations_in(context_with_lab());
    const ky_op& op = *all[below(all.size())];
    const std::vector<std::string> samples = test::samples_of(op);
    const std::string& sample = samples[below(samples.size())];
    ky_op_problem problem{.size = sizeof problem};
    expect_ok(ky_sample(context_with_lab(), op.name, sample.c_str(), &problem));
    script_ = below(4) == 0 ? Script{{"sample " + (op.name + (' ' + sample)), {}}}
                            : script_for(op, problem);
  }

  void set_option() {
    const auto set = [&](const char* key, std::int64_t value) {
      script_[0].set(key, std::to_string(below(12) == 0 ? number() : value));
    };
    const ky_op* op = description_of(context_with_lab(), script_[0].name);
    if (op != nullptr && op->attributes[0].name != nullptr && below(2) == 0) {
      const ky_op_attribute& own = op->attributes[below(test::named(op->attributes).size())];
      return set(own.name, below(own.kind == KY_ATTRIBUTE_FLAG ? 2 : 7));
    }
    switch (below(6)) {
      case 0:
      case 1:
        return set("via", below(static_cast<int>(Via::kCount)));
      case 2:
      case 3:
        return set("kernel", below(16));
      case 4:
        return set("reproducible", below(2));
      default:
        return set(pick({"count", "bytes", "tail"}), 4 * below(12));
    }
  }

  /// Dimensions in any order, some with gaps, reversed or broadcast.
  Numbers layout_for(const Numbers& shape) {
    Numbers order, strides(shape.size());
    for (std::int64_t dim = std::ssize(shape) - 1; dim >= 0; --dim) order.push_back(dim);
    if (below(2) == 0) std::ranges::shuffle(order, random_);
    std::uint64_t span = 1;
    for (const std::int64_t dim : order) {
      span += pick({0, 0, 0, 1, 3});
      strides[dim] = static_cast<std::int64_t>(span * pick({1, 1, 1, 1, 1, 1, 1, -1, -1, 0}));
      span *= shape[dim];
    }
    return strides;
  }

  void change_a_number(Line& line, const char* key) {
    Numbers numbers = line.numbers(key);
    const std::size_t at = below(numbers.size() + 1);
    numbers.resize(std::max(numbers.size(), at + 1));
    numbers[at] = below(6) == 0 ? -below(4) : number();
    line.set(key, joined(numbers));
  }

  void place(Line& line) {
    if (below(4) == 0)
      return line.set(pick({"offset", "null", "lanes", "device"}), std::to_string(number()));
    if (below(3) != 0) line.set("in", script_[below(script_.size())].name);
    line.set("at", std::to_string((below(32) - 8) * pick({1, 4, 8})));
  }

  void retype(Line& line) {
    const auto type_of = [](const Line& own) {
      return own.find("type") ? *own.find("type") : "f32";
    };
    const std::string old = type_of(line),
                      fresh = element_types.at(below(element_types.size())).name;
    line.set("type", fresh);
    if (below(4) == 0) return;
    for (Line& other : script_) {
      if (other.find("shape") != nullptr && type_of(other) == old) other.set("type", fresh);
    }
  }

  void add_dimension() {
    const std::int64_t size = number();
    const bool in_front = below(2) == 0;
    for (Line& line : script_) {
      Numbers shape = line.numbers("shape");
      if (shape.size() < 2) continue;
      shape.insert(in_front ? shape.begin() : shape.end(), size);
      line.set("shape", joined(shape));
      if (line.find("strides") != nullptr) line.set("strides", joined(layout_for(shape)));
    }
  }

  void remove_something() {
    const auto line = script_.begin() + below(script_.size());
    if (line != script_.begin() && below(3) == 0) {
      script_.erase(line);
    } else if (!line->fields.empty()) {
      line->fields.erase(line->fields.begin() + below(line->fields.size()));
    }
  }

  Script& script_;
  std::mt19937 random_;
};

}  // namespace
}  // namespace ky::fuzz

extern "C" KY_API std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                                      std::size_t room, unsigned seed) {
  using namespace ky::fuzz;
  const bool is_sample = text_of(data, size).starts_with("sample ");
  if (seed % 16 == 0 || is_sample) return LLVMFuzzerMutate(data, size, room);
  Script script = parse_script(text_of(data, size));
  Mutator(script, seed).mutate();
  std::string text;
  for (const Line& line : script) {
    text += line.name;
    for (const auto& [key, value] : line.fields) text += ' ' + key + '=' + value;
    text += '\n';
  }
  return text.copy(reinterpret_cast<char*>(data), room);
}
