#include "stress/problem.hpp"

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <kernelyard/detail/element.hpp>
#include <map>

namespace ky::test {
namespace {

using std::int64_t;
using Pointers = std::array<void*, KY_MAX_OPERANDS>;

/// Calls ky_invoke, ky_prepare or ky_infer on a problem. `last` is what follows their options.
ky_status call(auto function, ky_context* context, const ky_op& op, const ky_op_problem& p,
               const Pointers& data, ky_stream* stream, auto... last) {
  std::array<ky_tensor, KY_MAX_OPERANDS> tensors{};
  std::array<const ky_tensor*, KY_MAX_OPERANDS> operands{};
  const auto count = static_cast<std::int32_t>(named(op.operands).size());
  for (int i = 0; i < count; ++i) {
    const ky_layout& own = p.operands[i];
    tensors[i] = ky_tensor_of(data[i], own.type, own.ndim, own.shape, own.strides);
    if (own.type != 0) operands[i] = &tensors[i];
  }
  std::array<ky_attribute, KY_MAX_ATTRIBUTES> attributes{};
  ky_invoke_options options{sizeof options, attributes.data(), 0, stream};
  for (const ky_op_attribute& own : named(op.attributes)) {
    if (own.sample_only != 0) continue;
    attributes[options.attribute_count++] = {own.name, p.attributes[&own - op.attributes]};
  }
  return function(context, op.name, operands.data(), count, &options, last...);
}

/// 0 if the operation has none of that name.
int attribute(const ky_op& op, const ky_op_problem& p, std::string_view name) {
  for (const ky_op_attribute& own : named(op.attributes)) {
    if (own.name == name) return static_cast<int>(p.attributes[&own - op.attributes]);
  }
  return 0;
}

/// Whether it could. The other inputs then have to broadcast.
bool add_batch(const ky_op& op, ky_op_problem& p) {
  ky_op_problem batched = p;
  for (int i = 0; i <= first_input_of(op); ++i) {
    ky_layout& own = batched.operands[i];
    std::shift_right(own.shape, std::end(own.shape), 1);
    std::shift_right(own.strides, std::end(own.strides), 1);
    own.shape[0] = 2;
    own.strides[0] = elements_in(p.operands[i]);
    ++own.ndim;
  }
  return call(ky_infer, nullptr, op, batched, {}, nullptr, &p) == KY_OK;
}

/// Those that may be added to a sample. An index can't be unique at all sizes, and rounded
/// activations are beyond the tolerance.
std::vector<std::string> options_of(const ky_op& op, std::minstd_rand& random) {
  std::vector<std::string> options{""};
  for (const ky_op_operand& own : named(op.operands)) {
    if ((own.flags & KY_OPERAND_OPTIONAL) != 0) options.push_back(std::string(" --") + own.name);
  }
  for (const ky_op_attribute& own : named(op.attributes)) {
    const std::string option = std::string(" --") + own.name;
    if (own.kind == KY_ATTRIBUTE_FLAG && option != " --unique") options.push_back(option);
    std::istringstream words(own.kind == KY_ATTRIBUTE_WORD && option != " --activations" ? own.words
                                                                                         : "");
    for (std::string word; std::getline(words, word, ',');) options.push_back(option + '=' += word);
  }
  std::ranges::shuffle(options, random);
  return options;
}

double value_at(const std::vector<std::byte>& memory, const ky_layout& layout, int64_t element) {
  return visit_type(layout.type, [&]<class T>(T) {
    const auto* first = reinterpret_cast<const T*>(memory.data());
    return static_cast<double>(detail::read(first + offset_of(layout, element)));
  });
}

}  // namespace

Problem::Problem(const std::string& op, const std::string& sample, Form wanted)
    : name_(op + ' ' + sample) {
  require_ok(ky_find_op(nullptr, op.c_str(), &op_));
  require_ok(ky_sample(nullptr, op.c_str(), sample.c_str(), &problem_));
  if (wanted == Form::batched && add_batch(*op_, problem_)) form_ = wanted;

  std::minstd_rand random;
  const auto count = std::ssize(named(op_->operands));
  present_.resize(count);
  for (int i = 0; i < count; ++i) fill(i, random);
  if (op_->fill != nullptr) op_->fill(&problem_, pointers().data());

  int input = 0;
  while (input < count && is_written(op_->operands[input])) ++input;
  while (input < count && problem_.operands[input].type != problem_.operands[0].type) ++input;
  if (wanted == Form::in_place && input < count && !is_written(op_->operands[input])) {
    present_[0].resize(std::max(present_[0].size(), present_[input].size()));
    std::ranges::copy(present_[input], present_[0].begin());
    form_ = wanted;
  }
  initial_ = present_;
  find_answer();
  if (form_ == Form::in_place) in_output_ = input;
  name_ += std::array{"", ", in place", ", batched"}.at(static_cast<int>(form_));
}

Problem Problem::numbered(int number, int largest_size) {
  const std::vector<const ky_op*> all = operations_in(nullptr);
  const ky_op& op = *all.at(number % all.size());
  const std::vector<std::string> samples = samples_of(op);
  std::string sample = samples[number / all.size() % samples.size()];
  const auto change_to = [&](const std::string& other) {
    ky_op_problem p{.size = sizeof p};
    if (ky_sample(nullptr, op.name, other.c_str(), &p) == KY_OK) sample = other;
  };
  std::seed_seq seed{number};
  std::minstd_rand random(seed);
  change_to(resized(sample, largest_size, random));
  change_to(sample + options_of(op, random)[0]);
  return {op.name, sample, kForms[random() % kForms.size()]};
}

void Problem::fill(int operand, std::minstd_rand& random) {
  const ky_layout& own = problem_.operands[operand];
  const int64_t count = elements_in(own);
  if (count == 0) return;
  present_[operand].resize((offset_of(own, count - 1) + 1) * size_of(own.type));

  const bool rises = (op_->operands[operand].flags & KY_OPERAND_INDEX) != 0 &&
                     attribute(*op_, problem_, "sorted") + attribute(*op_, problem_, "unique") != 0;
  const double width = own.most - own.least + (is_floating(own.type) ? 0 : 1);
  visit_type(own.type, [&]<class T>(T) {
    auto* first = reinterpret_cast<T*>(present_[operand].data());
    for (int64_t i = 0; i < count; ++i) {
      const double share = rises ? (i + 0.5) / count : random() * 0x1p-31;
      const double value = own.least + width * share;
      detail::write(first + offset_of(own, i), is_floating(own.type) ? value : std::floor(value));
    }
  });
}

void Problem::find_answer() {
  const std::string op = op_->name, owner = op.substr(0, op.find('.'));
  const std::string plugin = owner != op ? owner : "scalar";
  const std::string pin = owner != op ? op + '=' + owner + "/reference" : "";
  const ky_options options{.size = sizeof options,
                           .plugins = plugin.c_str(),
                           .kernel = pin.c_str(),
                           .threads = 1,
                           .tune = KY_OFF};
  ky_context* trusted = nullptr;
  require_ok(ky_context_create(&options, &trusted));
  require_ok(run(trusted, Way::direct), name_.c_str());
  ky_context_destroy(trusted);
  expected_ = present_;
}

Pointers Problem::pointers() {
  Pointers all{};
  for (std::size_t i = 0; i < present_.size(); ++i) all[i] = present_[i].data();
  all[in_output_] = all[0];
  return all;
}

ky_status Problem::prepare(ky_context* context, ky_prepared** prepared) {
  return call(ky_prepare, context, *op_, problem_, pointers(), nullptr, prepared);
}

ky_status Problem::run(ky_context* context, Way way) {
  present_ = initial_;  // of the same sizes, so this takes no memory
  const Pointers data = pointers();
  if (way == Way::one_liner) {
    const int64_t *c = problem_.operands[0].shape, k = problem_.operands[1].shape[2];
    const auto matrix = [&](int i) { return static_cast<float*>(data[i]); };
    return ky_sgemm(context, KY_NO_TRANS, KY_NO_TRANS, c[1], c[2], k, 1, matrix(1), k, matrix(2),
                    c[2], 0, matrix(0), c[2]);
  }
  if (way == Way::prepared) {
    ky_prepared* prepared = nullptr;
    ky_status status = prepare(context, &prepared);
    if (status == KY_OK) status = ky_run(prepared, data.data(), std::ssize(present_));
    ky_prepared_destroy(prepared);
    return status;
  }
  ky_stream* stream = nullptr;
  ky_status status =
      way == Way::streamed ? ky_stream_create(context, {KY_DEVICE_CPU, 0}, &stream) : KY_OK;
  if (status == KY_OK) status = call(ky_invoke, context, *op_, problem_, data, stream);
  if (status == KY_OK && stream != nullptr) status = ky_stream_wait(stream);
  ky_stream_destroy(stream);
  return status;
}

// By the rule of op.h, for two results that may each be off. A sum that cancels keeps the errors of
// its terms, so the outputs count as no smaller than the inputs.
bool Problem::is_right(int operand) const {
  if (present_[operand] == expected_[operand]) return true;
  const ky_layout& own = problem_.operands[operand];
  if (!is_written(op_->operands[operand]) || op_->tolerance == 0 || !is_floating(own.type)) {
    return false;
  }
  int64_t longest = 1;
  for (const ky_layout& each : std::span(problem_.operands, present_.size())) {
    for (int dim = 0; each.type != 0 && dim < each.ndim; ++dim) {
      longest = std::max(longest, each.shape[dim]);
    }
  }
  const int64_t count = elements_in(own);
  double squares = 0;
  for (int64_t i = 0; i < count; ++i) squares += std::pow(value_at(expected_[operand], own, i), 2);
  const double scale = std::max(std::sqrt(squares / count), 1.0);
  const double epsilon = std::min(epsilon_of(own.type), epsilon_of(KY_F32));
  const double last_place = epsilon_of(own.type) > epsilon ? epsilon_of(own.type) : 0;
  for (int64_t i = 0; i < count; ++i) {
    const double y = value_at(expected_[operand], own, i);
    const double allowed = op_->tolerance * epsilon * std::sqrt(longest) * (std::abs(y) + scale) +
                           last_place * std::abs(y);
    if (!(std::abs(value_at(present_[operand], own, i) - y) <= 2 * allowed)) return false;
  }
  return true;
}

void Problem::judge(ky_status status) const {
  if (status == KY_ERROR_MEMORY) {
    require(*ky_last_error() != '\0', "an error has a message", name_.c_str());
    return require(present_ == initial_, "a failed call writes nothing", name_.c_str());
  }
  require_ok(status, name_.c_str());
  for (int i = 0; i < std::ssize(present_); ++i) {
    require(is_right(i), "the answer is right", name_.c_str());
  }
}

void Problem::solve(ky_context* context, Way way) {
  require_ok(run(context, way), name_.c_str());
  judge(KY_OK);
}

bool Problem::has_the_bits_of(const Problem& copy) const {
  return std::memcmp(present_[0].data(), copy.present_[0].data(), present_[0].size()) == 0;
}

std::string resized(const std::string& sample, double largest, std::minstd_rand& random) {
  std::map<long, long> sizes;
  std::string result;
  const char* next = sample.c_str();
  while (*next != '\0' && *next != ' ') {
    if (*next < '0' || *next > '9') {
      result += *next++;
      continue;
    }
    const long size = std::strtol(next, const_cast<char**>(&next), 10);
    sizes.emplace(size, std::lround(std::pow(largest, random() * 0x1p-31)));
    result += std::to_string(sizes[size]);
  }
  return result + next;
}

ky_status choose_for(const char* op, const std::string& sample) {
  const ky_op* described = nullptr;
  ky_op_problem p{.size = sizeof p};
  ky_prepared* prepared = nullptr;
  require_ok(ky_find_op(nullptr, op, &described));
  ky_status status = ky_sample(nullptr, op, sample.c_str(), &p);
  if (status == KY_OK) status = call(ky_prepare, nullptr, *described, p, {}, nullptr, &prepared);
  ky_prepared_destroy(prepared);
  return status;
}

void add_example_plugin() {
  const char* others = std::getenv("KERNELYARD_PLUGIN_PATH");
  const std::string path = std::string(KY_NORM ":") + (others != nullptr ? others : "");
  setenv("KERNELYARD_PLUGIN_PATH", path.c_str(), 1);
}

void require(bool condition, const char* what, const char* subject) {
  if (condition) return;
  std::fprintf(stderr, "%s%sexpected that %s\n", subject, *subject != '\0' ? ": " : "", what);
  std::_Exit(1);
}

void require_ok(ky_status status, const char* subject) {
  if (status != KY_OK) std::fprintf(stderr, "status %d: %s\n", status, ky_last_error());
  require(status == KY_OK, "the call succeeds", subject);
}

std::string report_of(ky_context* context) {
  char* json = nullptr;
  require_ok(ky_report(context, &json), "the report");
  std::string text = json;
  ky_free(json);
  return text;
}

}  // namespace ky::test
