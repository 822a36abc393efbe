// What the conformance suite rarely or never meets: whole aligned tiles, addresses that only the
// card sees, the grid's limits, and each kernel's own promises.
#include <algorithm>
#include <cstring>
#include <map>

#include "cuda/fixture.hpp"
#include "support/random.hpp"
#include "support/report.hpp"

namespace ky::test {
namespace {

struct Size {
  std::int64_t batch, m, n, k;
};

/// Where a matrix lies: its lines are padded to `multiple` elements, and it starts `offset` of them
/// into its buffer.
struct Memory {
  std::int64_t multiple = 1, offset = 0;
};

struct Product {
  Array c, a, b;
  std::optional<Array> bias{};
  GemmOptions options{};
  std::int64_t offset = 0;
};

Array matrices(ky_type type, std::int64_t batch, std::int64_t rows, std::int64_t cols,
               bool transposed, std::int64_t multiple) {
  const std::int64_t gap = ((transposed ? rows : cols) + multiple - 1) / multiple * multiple;
  return {type,
          {batch, rows, cols},
          transposed ? Shape{gap * cols, 1, gap} : Shape{gap * rows, gap, 1}};
}

/// Small whole numbers, whose sums are exact in any order.
Array digits(Random& random, const Array& array) {
  for (std::int64_t i = 0; i < array.size(); ++i) array.set(i, random.between(-2, 2));
  return array;
}

/// `layout` has a bit for each factor that is transposed. It also picks one of four epilogues.
Product exact_product(ky_type type, const Size& size, int layout, const Memory& memory) {
  Random random(layout);
  const auto [batch, m, n, k] = size;
  const ky_type c_type = layout == 3 && is_half(type) ? KY_F32 : type;
  Product product{matrices(c_type, batch, m, n, false, memory.multiple),
                  digits(random, matrices(type, batch, m, k, layout & 1, memory.multiple)),
                  digits(random, matrices(type, batch, k, n, layout & 2, memory.multiple))};
  product.offset = memory.offset;
  product.options.alpha = 2;
  if (layout % 2 == 1) product.bias = digits(random, Array(c_type, {n}));
  if (layout == 1) product.options.activation = KY_ACTIVATION_RELU;
  if (layout == 0) {
    digits(random, product.c);
    product.options.beta = -1;
  }
  return product;
}

struct WithGemm : WithCuda {
  /// The names of the plugin's GEMM kernels for a type.
  [[nodiscard]] std::vector<std::string> kernels(ky_type type) const {
    const std::string prefix =
        std::array{"gemm_f32", "gemm_f64", "gemm_f16", "gemm_bf16"}[type - 1];
    std::vector<std::string> names;
    const auto report = nlohmann::json::parse(context.report());
    for (const auto& plugin : report.at("plugins")) {
      if (plugin.at("name") != "cuda") continue;
      for (const auto& kernel : plugin.at("kernels")) {
        const std::string name = kernel.at("name");
        if (name.starts_with(prefix) && (KY_HAS_CUBLAS_STAND_IN || !name.ends_with("cublas"))) {
          names.push_back(name);
        }
      }
    }
    return names;
  }

  [[nodiscard]] Context pinned(const std::string& kernel) const {
    return context.with({.kernel = "gemm=cuda/" + kernel, .half_accumulate = KY_ON});
  }

  /// C as the CPU computes it.
  [[nodiscard]] Array expected(const Product& product) const {
    Array c = product.c.clone();
    GemmOptions options = product.options;
    if (product.bias) options.bias = product.bias->tensor();
    context.gemm(c.tensor(), product.a.tensor(), product.b.tensor(), options);
    return c;
  }

  /// C as the card computes it, with what lies between its rows. Each buffer ends with its operand.
  [[nodiscard]] Array computed(const Context& on, const Product& product) const {
    std::vector<Buffer> buffers;
    const auto span_of = [](const Array& array, const void* data) {
      const auto count = static_cast<std::int64_t>(array.storage().size() / size_of(array.type()));
      return Tensor(data, array.type(), {count});
    };
    const auto upload = [&](const Array& array) {
      const Tensor all = span_of(array, array.data());
      buffers.push_back(context.empty(card, array.type(), {product.offset + all.shape()[0]}));
      const void* data = static_cast<const std::byte*>(buffers.back().data()) +
                         product.offset * size_of(array.type());
      context.copy(span_of(array, data).on(card), all);
      return Tensor(data, array.type(), array.shape(), array.strides()).on(card);
    };
    GemmOptions options = product.options;
    if (product.bias) options.bias = upload(*product.bias);
    const Tensor c = upload(product.c);
    on.gemm(c, upload(product.a), upload(product.b), options);
    Array result = product.c.clone();
    context.copy(span_of(result, result.data()), span_of(result, c.data()).on(card));
    return result;
  }

  static bool same(const Array& a, const Array& b) {
    return std::memcmp(a.data(), b.data(), a.storage().size()) == 0;
  }

  /// Each kernel must decline, or give the CPU's bits. Counts the products that each one takes.
  void examine(const Product& product) {
    const Array answer = expected(product);
    for (const std::string& kernel : kernels(product.a.type())) {
      INFO(kernel << ": a " << product.a.describe() << ", b " << product.b.describe());
      taken[kernel] += 0;
      try {
        const Array result = computed(pinned(kernel), product);
        CHECK(same(result, answer));
        ++taken[kernel];
      } catch (const Error& error) {
        CHECK_THAT(error.what(), contains("no kernel accepts") && !contains("verif"));
      }
    }
  }

  std::map<std::string, int> taken;
};

TEST_CASE_METHOD(WithGemm, "every kernel is exact on whole tiles, padded rows and odd addresses") {
  const ky_type type = GENERATE(as<ky_type>{}, KY_F32, KY_F64, KY_F16, KY_BF16);
  for (int layout = 0; layout < 4; ++layout) {
    examine(exact_product(type, {1, 264, 136, 168}, layout, {}));
    examine(exact_product(type, {2, 131, 67, 37}, layout, {.multiple = 8}));
    examine(exact_product(type, {2, 24, 16, 16}, layout, {.offset = 1}));
    examine(exact_product(type, {1, 3, 13, 523}, layout, {.multiple = 8}));
    examine(exact_product(type, {2, 4, 136, 40}, layout, {}));
  }
  REQUIRE(taken.size() >= 6);
  for (const auto& [kernel, count] : taken) {
    INFO(kernel);
    CHECK(count >= 4);
  }
}

TEST_CASE_METHOD(WithGemm, "a batch of 70,000 stays within the grid's limits") {
  // The tiled kernels share their launch code, and this one has the smallest blocks to emulate.
  const Product product = exact_product(KY_F64, {70'000, 1, 2, 2}, 0, {});
  CHECK(same(computed(pinned("gemm_f64_stream"), product), expected(product)));
  CHECK(same(computed(pinned("gemm_f64_1x1"), product), expected(product)));
}

TEST_CASE_METHOD(WithGemm, "a card of capability 7.5 has kernels of its own for both half types") {
  card = context.device("cuda:1");
  examine(exact_product(KY_F16, {1, 40, 24, 56}, 2, {}));
  examine(exact_product(KY_BF16, {1, 40, 24, 56}, 2, {}));
  for (const char* kernel : {"gemm_f16_128x128_turing", "gemm_f16_128x64", "gemm_bf16_128x64"}) {
    CHECK(taken.at(kernel) == 1);
  }
  for (const auto& [kernel, count] : taken) {
    if (kernel.find("_mma") != std::string::npos) CHECK(count == 0);
  }
}

TEST_CASE_METHOD(WithGemm, "reproducible kernels give the CPU's bits for every activation") {
  context = context.with({.reproducible = KY_ON});
  Random random(1);
  for (const ky_type type : {KY_F32, KY_F64}) {
    Product product{random.filled(Array(type, {5, 9})),
                    random.filled(Array(type, {5, 600})),
                    random.filled(Array(type, {600, 9})),
                    random.filled(Array(type, {9})),
                    {.alpha = 0.3, .beta = 0.7}};
    for (ky_activation activation = 0; activation <= KY_ACTIVATION_TANH; ++activation) {
      product.options.activation = activation;
      examine(product);
    }
  }
  for (const char* kernel : {"gemm_f32_64x64", "gemm_f32_64x64_split", "gemm_f64_32x64_split"}) {
    CHECK(taken.at(kernel) == 7);
  }
  CHECK(taken.at("gemm_f32_128x128") == 0);
}

TEST_CASE_METHOD(WithGemm, "a reproducible sum that underflows from below stays -0") {
  context = context.with({.reproducible = KY_ON});
  const Product product{Array(KY_F32, {1, 1}), Array(KY_F32, {1, 1}), Array(KY_F32, {1, 1})};
  product.a.set(0, -1e-30);
  product.b.set(0, 1e-30);
  REQUIRE(std::signbit(expected(product).get(0)));
  examine(product);
  CHECK(taken.at("gemm_f32_64x64") == 1);
}

TEST_CASE_METHOD(WithGemm, "half2 sums 16 products in f16 and no more, and only when allowed") {
  // In f16, adding 1 to 2,048 changes nothing, so only the first run loses its ones.
  const Product product{Array(KY_F32, {1, 1}), Array(KY_F16, {1, 4096}), Array(KY_F16, {4096, 1})};
  for (std::int64_t i = 0; i < 4096; ++i) {
    product.a.set(i, i == 0 ? 2048 : 1);
    product.b.set(i, 1);
  }
  CHECK(computed(pinned("gemm_f16_128x64_half2"), product).get(0) == 2048 + 4096 - 16);
  CHECK(computed(context, product).get(0) == 2048 + 4095);
  check_refused(KY_ERROR_NO_KERNEL, {"half_accumulate"}, [&] {
    static_cast<void>(
        computed(context.with({.kernel = "gemm=cuda/gemm_f16_128x64_half2"}), product));
  });
}

TEST_CASE_METHOD(WithGemm, "a graph captures a product with its scratch memory") {
  const std::string kernel = GENERATE("gemm_f32_64x64_split", "gemm_f32_cublas");
  if (!KY_HAS_CUBLAS_STAND_IN && kernel.ends_with("cublas")) return skip("there is no cublas_v2.h");
  const Buffer a = put(Floats(600, 1), {1, 600}), b = put(Floats(600, 2), {600, 1});
  const Buffer c = put(Floats{5}, {1, 1});
  cudaStream_t native = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  REQUIRE(cudaStreamCreateWithFlags(&native, cudaStreamNonBlocking) == cudaSuccess);
  const Stream stream = context.adopt_stream(card, native);
  REQUIRE(cudaStreamBeginCapture(native, cudaStreamCaptureModeGlobal) == cudaSuccess);
  pinned(kernel).gemm(c, a, b, {.beta = 1, .activation = KY_ACTIVATION_RELU, .stream = stream});
  REQUIRE(cudaStreamEndCapture(native, &graph) == cudaSuccess);
  REQUIRE(cudaGraphInstantiate(&runnable, graph) == cudaSuccess);
  CHECK(get(c) == Floats{5});
  for (int run = 0; run < 2; ++run) REQUIRE(cudaGraphLaunch(runnable, native) == cudaSuccess);
  REQUIRE(cudaStreamSynchronize(native) == cudaSuccess);
  CHECK(get(c) == Floats{2405});
  cudaGraphExecDestroy(runnable);
  cudaGraphDestroy(graph);
}

TEST_CASE_METHOD(WithGemm, "queues that come and go never destroy a cuBLAS handle") {
  if (!KY_HAS_CUBLAS_STAND_IN) return skip("there is no cublas_v2.h");
  const Buffer two = put(Floats{2}, {1, 1}), sum = put(Floats{0}, {1, 1});
  for (int i = 0; i < 3; ++i) {
    pinned("gemm_f32_cublas").gemm(sum, two, two, {.beta = 1, .stream = context.stream(card)});
  }
  CHECK(get(sum) == Floats{12});
}

TEST_CASE_METHOD(WithGemm, "print why cuBLAS is refused, and multiply without it", "[.]") {
  const Product product = exact_product(KY_F32, {1, 20, 20, 20}, 2, {});
  CHECK(same(computed(context.with({.tune = KY_ON}), product), expected(product)));
  try {
    static_cast<void>(computed(pinned("gemm_f32_cublas"), product));
  } catch (const Error& error) {
    std::puts(error.what());
  }
  CHECK(same(computed(context, product), expected(product)));
}

TEST_CASE("a cuBLAS that is broken or too new for the driver only leaves the race") {
  if (!KY_HAS_CUBLAS_STAND_IN) return skip("there is no cublas_v2.h");
  for (const auto& [function, reason] :
       {std::pair<std::string, const char*>{"cublasCreate_v2", "failed verification"},
        {"cublasGetCudartVersion", "for this driver"}}) {
    const Finished run = run_case("KY_STAND_IN_BREAKS=" + function, "print why cuBLAS is refused*");
    CHECK(run.status == 0);
    CHECK_THAT(run.out, contains(reason));
  }
}

TEST_CASE_METHOD(WithGemm, "each kind of tile is right with all its barriers") {
  const Product f32 = exact_product(KY_F32, {1, 128, 128, 72}, 2, {});
  CHECK(same(computed(pinned("gemm_f32_128x128"), f32), expected(f32)));
  for (const int layout : {0, 2}) {  // with each of the two epilogues
    const Product f16 = exact_product(KY_F16, {4, 64, 64, 320}, layout, {});
    CHECK(same(computed(pinned("gemm_f16_64x64_mma"), f16), expected(f16)));
  }
}

TEST_CASE("a tile without any one of its barriers is caught") {
  CHECK(check_barriers_are_missed("each kind of tile is right with all its barriers") == 5);
}

}  // namespace
}  // namespace ky::test
