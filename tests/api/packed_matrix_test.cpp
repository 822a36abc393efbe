// A packed matrix keeps its elements once, whoever reads them and in whichever way.
#include <thread>

#include "api/fixture.hpp"
#include "support/heap.hpp"
#include "support/random.hpp"
#include "support/sanitizer.hpp"

namespace ky::test {
namespace {

using std::int64_t;

/// Whole numbers, so that any order of adding gives the same sums.
Array small_numbers(Random& random, const Array& array) {
  for (int64_t i = 0; i < array.size(); ++i) array.set(i, random.between(-2, 2));
  return array;
}

enum Use { as_b, into_columns, on_nhwc, on_nchw };

/// A product with a matrix of [rows, cols], in one of the ways that read it differently.
Floats use(const Context& context, const Packable& matrix, Use how, const Array& like, int64_t m) {
  const int64_t rows = like.shape()[0], cols = like.shape()[1];
  const int64_t in = how <= into_columns ? rows : cols, out = rows + cols - in;
  Floats x(m * in), y(m * out);
  for (int64_t i = 0; i < m * in; ++i) x[i] = static_cast<float>(i * 7 % 5 - 2);
  if (how <= into_columns) {
    context.gemm({y.data(), {m, out}, how == as_b ? Dims{out, 1} : Dims{1, m}}, {x.data(), {m, in}},
                 matrix);
    return y;
  }
  const auto image = [&](float* data, int64_t channels) {
    return Tensor(data, {1, channels, 1, m}, how == on_nhwc ? Dims{0, 1, 0, channels} : Dims{});
  };
  context.conv1x1(image(y.data(), out), image(x.data(), in), matrix);
  return y;
}

TEST_CASE_METHOD(Fresh, "a packed matrix gives back its elements, in any layout") {
  Random random(18);
  for (int i = 0; i < 200; ++i) {
    const auto type = random.pick<ky_type>({KY_F32, KY_F64, KY_F16, KY_BF16});
    const Shape shape{random.between(0, random.pick({3, 40, 600})), random.between(0, 50)};
    const Array matrix = random.filled(random.input(type, shape, 50)),
                copy = random.output(type, shape, 50);
    INFO(matrix.describe() << " into " << copy.describe());
    const Packed packed = context.pack_matrix(matrix.tensor());
    packed.unpack(copy.tensor());
    CHECK((copy.values() == matrix.values()));

    ky_tensor view;
    const Array viewed(type, shape);
    check(ky_packed_view(packed.get(), 0, &view));
    check(ky_copy(context.get(), detail::Lent(viewed.tensor()), &view, nullptr));
    CHECK((viewed.values() == matrix.values()));
  }
}

TEST_CASE_METHOD(Fresh, "unpacking is refused for another shape or type, and for an index") {
  Floats values = counting(6);
  const Packed packed = context.pack_matrix({values.data(), {2, 3}});
  check_refused(KY_ERROR_VALUE, {"to has the shape"}, [&] {
    packed.unpack({values.data(), {3, 2}});
  });
  check_refused(KY_ERROR_TYPE, {"to is f64"}, [&] {
    packed.unpack(Array(KY_F64, {2, 3}).tensor());
  });
  const Indices index{0, 1};
  check_refused(KY_ERROR_VALUE, {"an index"}, [&] {
    context.pack_index(Tensor(index), 2).unpack({values.data(), {2, 3}});
  });
}

TEST_CASE_METHOD(Fresh, "a packed matrix is right in every use, whichever came first") {
  Random random(19);
  for (int i = 0; i < 24; ++i) {
    const Array matrix = small_numbers(
        random, random.input(KY_F32, {random.between(1, 70), random.between(1, 70)}, 50));
    const Packed packed = context.pack_matrix(matrix.tensor());
    for (int turn = 0; turn < 4; ++turn) {
      const auto how = static_cast<Use>((i + turn) % 4);
      const int64_t m = random.pick({1, 5, 40});
      INFO(matrix.describe() << ", use " << how << " with " << m);
      CHECK(use(context, packed, how, matrix, m) == use(context, matrix.tensor(), how, matrix, m));
    }
  }
}

TEST_CASE_METHOD(Fresh, "threads may race to the first use of a packed matrix") {
  Random random(20);
  const Array matrix = small_numbers(random, Array(KY_F32, {150, 131}));
  std::array<Floats, 4> expected, results;
  for (int how = 0; how < 4; ++how)
    expected.at(how) = use(context, matrix.tensor(), static_cast<Use>(how), matrix, 7);
  for (int round = 0; round < 40; ++round) {
    const Packed packed = context.pack_matrix(matrix.tensor());
    std::array<std::jthread, 4> threads;
    for (int i = 0; i < 4; ++i) {
      threads.at(i) = std::jthread([&, how = (round + i) % 4] {
        results.at(how) = use(context, packed, static_cast<Use>(how), matrix, 7);
      });
    }
    threads = {};
    CHECK((results == expected));
  }
}

TEST_CASE_METHOD(Fresh, "a packed matrix takes 1.1 times its data and 4 KiB, however it is used") {
  if (kThreadSanitizer)
    return skip("this sanitizer rounds each allocation up by as much as a fifth");
  const auto [rows, cols] =
      GENERATE(table<int64_t, int64_t>({{9, 9}, {200, 200}, {1024, 17}, {33, 512}}));
  const Context quiet = context.with({.threads = 1, .tune = KY_OFF});
  Random random(21);
  const Array matrix = small_numbers(random, Array(KY_F32, {rows, cols}));
  const auto pack_and_use = [&](int first) {
    Packed packed = quiet.pack_matrix(matrix.tensor());
    for (int turn = 0; turn < 4; ++turn) {
      for (const int64_t m : {2, 9, 70})
        use(quiet, packed, static_cast<Use>((first + turn) % 4), matrix, m);
    }
    return packed;
  };
  for (int first = 0; first < 4; ++first) pack_and_use(first);  // what the context keeps
  std::vector<Packed> kept;
  kept.reserve(8);
  const int64_t before = heap_bytes();
  for (int first = 0; first < 8; ++first) kept.push_back(pack_and_use(first));
  CHECK((heap_bytes() - before) / 8 <= rows * cols * 4 * 11 / 10 + 4096);
}

}  // namespace
}  // namespace ky::test
