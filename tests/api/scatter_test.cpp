// Scatter and gather through the interface: worked examples, overlap, packing and errors.
#include <kernelyard/plugin.h>

#include <cfloat>
#include <cmath>

#include "api/fixture.hpp"
#include "support/array.hpp"

namespace ky::test {
namespace {

TEST_CASE_METHOD(Fresh, "the scatter and gather one-liners take their flags") {
  Floats target{10, 20, 30};
  const Floats values{1, 2, 4};
  const auto add = [&](const Indices& index, std::uint32_t flags) {
    check(ky_scatter_add_f32(context.get(), target.data(), 3, index.data(), values.data(),
                             std::ssize(index), flags));
    return target;
  };
  CHECK(add({2, 0, 2}, 0) == Floats{12, 20, 35});
  CHECK(add({0, 1, 2}, KY_UNIQUE | KY_SORTED | KY_UNCHECKED) == Floats{13, 22, 39});
  CHECK(add({-1, -3}, KY_WRAP) == Floats{15, 22, 40});
  CHECK(add({-1, 3, 1}, KY_SKIP) == Floats{15, 26, 40});
  check_refused(KY_ERROR_VALUE, {"flags"}, [&] { add({0}, KY_WRAP | KY_SKIP); });
  check_refused(KY_ERROR_VALUE, {"flags"}, [&] { add({0}, 1 << 20); });
  check_refused(KY_ERROR_VALUE, {"flags"}, [&] { add({0}, KY_RANGE_WRAP); });
  check_refused(KY_ERROR_INDEX, {"-4"}, [&] { add({0, -4}, KY_WRAP); });
  CHECK(ky_scatter_add_f32(context.get(), nullptr, 0, nullptr, nullptr, 0, 0) == KY_OK);
  CHECK(ky_scatter_add_f32(context.get(), target.data(), 3, nullptr, values.data(), 1, 0) ==
        KY_ERROR_VALUE);
  CHECK(ky_scatter_add_f32(context.get(), target.data(), 3, Indices{0}.data(), values.data(), -1,
                           0) == KY_ERROR_VALUE);

  const Indices index{2, -1, 0};
  Floats out(3, NAN);
  check(ky_gather_f32(context.get(), out.data(), target.data(), 3, index.data(), 3, KY_SKIP));
  CHECK(out == Floats{40, 0, 15});

  std::vector<double> wide{1, 2, 3}, picked(3);
  check(ky_gather_f64(context.get(), picked.data(), wide.data(), 3, index.data(), 3, KY_WRAP));
  check(ky_scatter_add_f64(context.get(), wide.data(), 3, index.data(), picked.data(), 3, KY_WRAP));
  CHECK(wide == std::vector<double>{2, 2, 9});
}

TEST_CASE_METHOD(Fresh, "a bad index is named by position and value and nothing is written") {
  const auto bad = GENERATE(as<std::int64_t>{}, 100, -1, INT64_MAX, INT64_MIN);
  Floats target = counting(100), values = counting(5000);
  Indices index(5000, 7);
  index[4321] = bad;
  const std::string value = std::to_string(bad);
  check_refused(KY_ERROR_INDEX, {"index", "4321", value.c_str()},
                [&] { context.scatter(Tensor(target), Tensor(index), Tensor(values)); });
  check_refused(KY_ERROR_INDEX, {"index", "4321", value.c_str()},
                [&] { context.gather(Tensor(values), Tensor(target), Tensor(index)); });
  check_refused(KY_ERROR_INDEX, {"index", "4321", value.c_str()},
                [&] { (void)context.pack_index(Tensor(index), 100); });
  const Indices fine(5000, 7);
  check_refused(KY_ERROR_INDEX, {"src_index", "4321", value.c_str()}, [&] {
    context.scatter(Tensor(target), Tensor(fine), Tensor(counting(100)),
                    {.src_index = Tensor(index)});
  });
  CHECK(target == counting(100));
  CHECK(values == counting(5000));
}

TEST_CASE_METHOD(Fresh, "every index is out of range for a target without slots") {
  const Indices index{0};
  Floats one{1};
  const Tensor empty(one.data(), {0});
  check_refused(KY_ERROR_INDEX, {"index"},
                [&] { context.scatter(empty, Tensor(index), Tensor(one)); });
  check_refused(KY_ERROR_INDEX, {"index"},
                [&] { context.gather(Tensor(one), empty, Tensor(index)); });
  context.scatter(empty, Tensor(index), Tensor(one), {.out_of_range = KY_RANGE_SKIP});
  context.gather(Tensor(one), empty, Tensor(index), {.out_of_range = KY_RANGE_SKIP});
  CHECK(one == Floats{0});
}

TEST_CASE_METHOD(Fresh, "half-precision sums do not stall") {
  const Array target(GENERATE(as<ky_type>{}, KY_F16, KY_BF16), {1}), one(target.type(), {});
  target.set(0, 0);
  one.set(0, 1);
  context.scatter(target.tensor(), Tensor(Indices(4096, 0)), one.tensor());
  CHECK(target.get(0) == 4096);
}

TEST_CASE_METHOD(Fresh, "a mean is right where its plain sum would stall or overflow") {
  const auto mean_of = [&]<class T>(T value, std::int64_t count) {
    const std::int64_t slot = 0;
    T mean = value;
    context.with({.tune = KY_OFF})
        .scatter({&mean, {1}}, Tensor(&slot, KY_I64, {count}, {0}), Tensor(&value, {1}),
                 {.reduce = KY_REDUCE_MEAN});
    return mean;
  };
  CHECK(mean_of(1.0F, 20'000'000) == 1);
  CHECK(std::abs(mean_of(0.1F, 1'000'000) - 0.1F) < 1e-5);
  for (const std::int64_t count : {1, 4095}) {
    CHECK(mean_of(FLT_MAX, count) == FLT_MAX);
    CHECK(mean_of(-DBL_MAX, count) == -DBL_MAX);
    CHECK(mean_of(INFINITY, count) == INFINITY);
    CHECK(mean_of(INT32_MAX, count) == INT32_MAX);
    CHECK(mean_of(INT64_MIN, count) == INT64_MIN);
  }
}

/// A kernel that takes the mean of contiguous vectors in one plain loop.
ky_status plain_mean(const ky_call* call, void* const* operands) {
  const auto& p = *static_cast<const ky_scatter_problem*>(call->problem);
  auto* target = static_cast<float*>(operands[KY_SCATTER_TARGET]);
  const auto* index = static_cast<const std::int64_t*>(operands[KY_SCATTER_INDEX]);
  const auto* src = static_cast<const float*>(operands[KY_SCATTER_SRC]);
  Floats terms(p.slots, 1);
  for (std::int64_t i = 0; i < p.count; ++i) {
    target[index[i]] += src[i];
    ++terms[index[i]];
  }
  for (std::int64_t slot = 0; slot < p.slots; ++slot) target[slot] /= terms[slot];
  return KY_OK;
}

TEST_CASE_METHOD(Fresh, "another plugin's plain mean is used only where it is accurate") {
  static constexpr ky_manifest manifest{sizeof manifest, KY_PLUGIN_ABI, "plain", "", ""};
  static constexpr ky_kernel kernel{
      .size = sizeof kernel, .name = "mean", .op = "scatter", .type = KY_F32, .run = plain_mean};
  static constexpr const ky_kernel* kernels = &kernel;
  static constexpr ky_plugin plugin{sizeof plugin, &manifest, &kernels, 1};
  context.register_plugin(plugin);
  const auto mean_of_ones = [&](std::size_t count) {
    Floats mean{1};
    context.with({.plugins = "plain"})
        .scatter(Tensor(mean), Tensor(Indices(count)), Tensor(Floats(count, 1)),
                 {.reduce = KY_REDUCE_MEAN, .out_of_range = KY_RANGE_UNCHECKED});
    return mean[0];
  };
  CHECK(mean_of_ones(1024) == 1);
  check_refused(KY_ERROR_NO_KERNEL, {"failed verification"}, [&] { mean_of_ones(1025); });
}

TEST_CASE_METHOD(Fresh, "an integer mean floors and counts the old value") {
  Indices target{-4, 7, 5};
  const Indices index{0, 0, 1}, src{-1, -2, 2};
  context.scatter(Tensor(target), Tensor(index), Tensor(src), {.reduce = KY_REDUCE_MEAN});
  CHECK(target == Indices{-3, 4, 5});
  context.scatter(Tensor(target), Tensor(index), Tensor(src),
                  {.reduce = KY_REDUCE_MEAN, .include_self = false});
  CHECK(target == Indices{-2, 2, 5});
}

TEST_CASE_METHOD(Fresh, "arg names the first winner or the old value and spares other slots") {
  Floats target{0, 9, 5, 1};
  Indices arg(4, 77);
  context.scatter(Tensor(target), Tensor(Indices{0, 1, 0, 0, 2}), Tensor(Floats{1, 2, 3, 3, 5}),
                  {.reduce = KY_REDUCE_MAX, .arg = Tensor(arg)});
  CHECK(target == Floats{3, 9, 5, 1});
  CHECK(arg == Indices{2, -1, -1, 77});
}

TEST_CASE_METHOD(Fresh, "scatter and gather read overlapping inputs as they were before the call") {
  Floats data = counting(4);
  const Indices rotate{1, 2, 3, 0};
  SECTION("the source is the target") {
    context.scatter(Tensor(data), Tensor(rotate), Tensor(data));
    CHECK(data == Floats{5, 3, 5, 7});
    CHECK_THAT(context.report(), contains("overlap"));
  }
  SECTION("in a one-liner") {
    check(ky_scatter_add_f32(context.get(), data.data(), 4, rotate.data(), data.data(), 4, 0));
    CHECK(data == Floats{5, 3, 5, 7});
  }
  SECTION("in a call that was prepared on separate memory") {
    const Floats other(4);
    context.prepare_scatter(Tensor(data), Tensor(rotate), Tensor(other))(data.data(), rotate.data(),
                                                                         data.data());
    CHECK(data == Floats{5, 3, 5, 7});
  }
  SECTION("the source is the target reversed") {
    context.scatter(Tensor(data), Tensor(Indices{0, 1, 2, 3}), Tensor(&data[3], Dims{4}, Dims{-1}));
    CHECK(data == Floats{5, 5, 5, 5});
  }
  SECTION("the weight is the target") {
    context.scatter(Tensor(data), Tensor(rotate), Tensor(Floats(4, 10)), {.weight = Tensor(data)});
    CHECK(data == Floats{41, 12, 23, 34});
  }
  SECTION("the index is the target") {
    Indices both{1, 2, 3, 0};
    context.scatter(Tensor(both), Tensor(both), Tensor(Indices(4, 1000)));
    CHECK(both == Indices{1001, 1002, 1003, 1000});
  }
  SECTION("the index is arg") {
    Indices both{1, 2, 3, 0};
    context.scatter(Tensor(data), Tensor(both), Tensor(Floats(4, 9)),
                    {.reduce = KY_REDUCE_MAX, .arg = Tensor(both)});
    CHECK(both == Indices{3, 0, 1, 2});
  }
  SECTION("gather in place") {
    context.gather(Tensor(data), Tensor(data), Tensor(rotate));
    CHECK(data == Floats{2, 3, 4, 1});
  }
  SECTION("gather_dot in place") {
    const Tensor rows(data.data(), {4, 1});
    context.gather_dot(Tensor(data), rows, Tensor(rotate), rows, Tensor(rotate));
    CHECK(data == Floats{4, 9, 16, 1});
  }
}

TEST_CASE_METHOD(Fresh, "a packed index is a snapshot for one size of target") {
  Indices index{2, 0, 2}, src_index{0, 1, 3};
  const Packed packed = context.pack_index(Tensor(index), 3, Tensor(src_index));
  index.assign(3, -5);
  src_index.assign(3, -5);
  Floats target(3), longer(4);
  Context(Options{}).scatter(Tensor(target), packed, Tensor(counting(4)));
  CHECK(target == Floats{2, 0, 5});

  check_refused(KY_ERROR_INDEX, {"src_index", "3"},
                [&] { context.scatter(Tensor(target), packed, Tensor(counting(3))); });
  check_refused(KY_ERROR_VALUE, {"packed", "3", "4"},
                [&] { context.scatter(Tensor(longer), packed, Tensor(counting(4))); });
  check_refused(KY_ERROR_VALUE, {"packed"}, [&] {
    context.gemm({target.data(), {1, 1}}, {longer.data(), {1, 3}}, packed);
  });
  CHECK(target == Floats{2, 0, 5});

  ky_tensor view{};
  check(ky_packed_view(packed.get(), 1, &view));
  CHECK(view.shape[0] == 3);
  CHECK(ky_packed_view(packed.get(), 2, &view) == KY_ERROR_VALUE);
}

TEST_CASE_METHOD(Fresh, "scatter and gather refuse what does not fit and say why") {
  Floats memory = counting(12);
  const Floats source(64);
  Indices zeros(64), winners(64);
  const Tensor target(memory.data(), {4, 3}), src(source.data(), {5, 3});
  const Tensor index(zeros.data(), {5}), arg(winners.data(), {4, 3});
  const auto refuses = [&](ky_status status, std::initializer_list<const char*> words,
                           const Tensor& to, const Tensor& by, const Tensor& from,
                           const ScatterOptions& options = {}) {
    check_refused(status, words, [&] { context.scatter(to, by, from, options); });
    check_refused(status, words, [&] { (void)context.prepare_scatter(to, by, from, options); });
  };
  refuses(KY_ERROR_VALUE, {"axis", "2"}, target, index, src, {.axis = 2});
  refuses(KY_ERROR_VALUE, {"axis", "-3"}, target, index, src, {.axis = -3});
  refuses(KY_ERROR_VALUE, {"reduce", "6"}, target, index, src, {.reduce = 6});
  refuses(KY_ERROR_VALUE, {"out_of_range", "9"}, target, index, src, {.out_of_range = 9});
  refuses(KY_ERROR_VALUE, {"src", "6"}, target, index, {source.data(), {6, 3}});
  refuses(KY_ERROR_VALUE, {"src"}, target, index, {source.data(), {2, 5, 3}});
  refuses(KY_ERROR_VALUE, {"index"}, target, {zeros.data(), {5, 4}}, {source.data(), {5, 4}});
  refuses(KY_ERROR_VALUE, {"src"}, target, {zeros.data(), {5, 1}}, src);
  refuses(KY_ERROR_VALUE, {"index"}, target, {zeros.data(), {5, 3, 1}}, src);
  refuses(KY_ERROR_VALUE, {"target", "overlap"}, {memory.data(), {4, 3}, {0, 1}}, index, src);
  refuses(KY_ERROR_VALUE, {"target", "overlap"}, {memory.data(), {4, 3}, {2, 1}}, index, src);
  refuses(KY_ERROR_VALUE, {"target", "-4"}, {memory.data(), {-4, 3}}, index, src);
  refuses(KY_ERROR_VALUE, {"target"}, {memory.data(), {INT64_MAX / 2, 3}}, index, src);
  refuses(KY_ERROR_VALUE, {"weight"}, target, index, src, {.weight = Tensor(source.data(), {4})});
  refuses(KY_ERROR_VALUE, {"src_index"}, target, index, src,
          {.src_index = Tensor(zeros.data(), {4})});
  refuses(KY_ERROR_VALUE, {"arg"}, target, index, src, {.arg = arg});
  refuses(KY_ERROR_VALUE, {"arg"}, target, index, src,
          {.reduce = KY_REDUCE_MIN, .arg = Tensor(winners.data(), {3, 4})});
  refuses(KY_ERROR_TYPE, {"index", "f32"}, target, {source.data(), {5}}, src);
  refuses(KY_ERROR_TYPE, {"src", "i64", "f32"}, target, index, {zeros.data(), {5, 3}});
  refuses(KY_ERROR_TYPE, {"arg", "f32"}, target, index, src,
          {.reduce = KY_REDUCE_MIN, .arg = Tensor(source.data(), {4, 3})});
  check_refused(KY_ERROR_VALUE, {"arg", "overlap"}, [&] {
    context.scatter(arg, index, {zeros.data(), {5, 3}}, {.reduce = KY_REDUCE_MIN, .arg = arg});
  });
  check_refused(KY_ERROR_VALUE, {"out"}, [&] { context.gather(target, src, index); });
  check_refused(KY_ERROR_VALUE, {"b"}, [&] {
    context.gather_dot({memory.data(), {5}}, src, index, {source.data(), {5, 4}}, index);
  });
  CHECK(memory == counting(12));
}

}  // namespace
}  // namespace ky::test
