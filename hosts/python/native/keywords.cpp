#include "keywords.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace ky::python {
namespace {

struct Word {
  std::string_view text;
  int32_t value;
};

constexpr std::array<Word, 6> kReductions = {{{"add", KY_REDUCE_ADD},
                                              {"mul", KY_REDUCE_MUL},
                                              {"min", KY_REDUCE_MIN},
                                              {"max", KY_REDUCE_MAX},
                                              {"mean", KY_REDUCE_MEAN},
                                              {"assign", KY_REDUCE_ASSIGN}}};
constexpr std::array<Word, 4> kRanges = {{{"error", KY_RANGE_ERROR},
                                          {"wrap", KY_RANGE_WRAP},
                                          {"skip", KY_RANGE_SKIP},
                                          {"unchecked", KY_RANGE_UNCHECKED}}};
constexpr std::array<Word, 6> kActivations = {{{"relu", KY_ACTIVATION_RELU},
                                               {"relu6", KY_ACTIVATION_RELU6},
                                               {"gelu", KY_ACTIVATION_GELU},
                                               {"silu", KY_ACTIVATION_SILU},
                                               {"sigmoid", KY_ACTIVATION_SIGMOID},
                                               {"tanh", KY_ACTIVATION_TANH}}};
constexpr std::array<Word, 2> kGateOrders = {
    {{"pytorch", KY_GATES_PYTORCH}, {"onnx", KY_GATES_ONNX}}};

std::string complaint(const char* keyword, nb::handle value, const std::string& expected) {
  PyErr_Clear();
  return std::string(keyword) + " is " + nb::repr(value).c_str() + "; expected " + expected;
}

int32_t parse_word(nb::handle value, const char* keyword, std::span<const Word> words) {
  Py_ssize_t length = 0;
  if (const char* text = PyUnicode_AsUTF8AndSize(value.ptr(), &length)) {
    for (const Word& word : words) {
      if (word.text == std::string_view(text, length)) return word.value;
    }
  }
  std::string expected = "one of ";
  for (const Word& word : words) {
    expected.append(&word == words.data() ? "'" : ", '").append(word.text).append("'");
  }
  throw nb::value_error(complaint(keyword, value, expected).c_str());
}

}  // namespace

ky_reduce parse_reduce(nb::handle value) { return parse_word(value, "reduce", kReductions); }

ky_range parse_range(nb::handle value) { return parse_word(value, "out_of_range", kRanges); }

nb::str range_name(ky_range range) {
  const std::string_view text = std::ranges::find(kRanges, range, &Word::value)->text;
  return nb::str(text.data(), text.size());
}

ky_activation parse_activation(nb::handle value) {
  return value.is_none() ? KY_ACTIVATION_NONE : parse_word(value, "activation", kActivations);
}

ky_gate_order parse_gate_order(nb::handle value) {
  return parse_word(value, "gate_order", kGateOrders);
}

// A word or an array has a truth too, but is an argument that has slipped into the wrong place.
int32_t parse_flag(nb::handle value, const char* keyword) {
  if (value.is(Py_True) || value.is(Py_False)) return value.is(Py_True) ? 1 : 0;
  if (PyNumber_Check(value.ptr()) == 0 || nb::hasattr(value, "__len__")) {
    throw nb::type_error(complaint(keyword, value, "True or False").c_str());
  }
  const int truth = PyObject_IsTrue(value.ptr());
  if (truth < 0) throw nb::python_error();
  return truth;
}

int64_t parse_int64(nb::handle value, const char* keyword) {
  int overflow = 0;
  const int64_t number = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (overflow != 0) throw nb::value_error(complaint(keyword, value, "a 64-bit integer").c_str());
  if (number == -1 && PyErr_Occurred() != nullptr) {
    throw nb::type_error(complaint(keyword, value, "an integer").c_str());
  }
  return number;
}

int32_t parse_int32(nb::handle value, const char* keyword) {
  const int64_t number = parse_int64(value, keyword);
  if (std::in_range<int32_t>(number)) return static_cast<int32_t>(number);
  throw nb::value_error(complaint(keyword, value, "a 32-bit integer").c_str());
}

double parse_real(nb::handle value, const char* keyword) {
  const double number = PyFloat_AsDouble(value.ptr());
  if (number == -1 && PyErr_Occurred() != nullptr) {
    throw nb::type_error(complaint(keyword, value, "a real number").c_str());
  }
  return number;
}

}  // namespace ky::python
