// The convolution as the selector sees it where it stays whole. Its classes and trials are those of
// the product out[c_out, pixels] = weight @ x, and GEMM kernels join its race through a lowering.
#include "ops/conv1x1/conv1x1_problem.hpp"
#include "ops/gemm/gemm_trial.hpp"
#include "ops/names.hpp"
#include "ops/nest.hpp"
#include "ops/operations.hpp"
#include "ops/sweep.hpp"
#include "registry/plugin.hpp"

namespace ky::core::conv1x1 {
namespace {

/// With `pixels` that are all as far apart as those within a row.
gemm::Problem product_of(const Problem& p, std::int64_t pixels) {
  return {.size = sizeof(gemm::Problem),
          .type = p.type,
          .c_type = p.out_type,
          .bias_type = p.bias_type,
          .activation = p.activation,
          .batch = p.images,
          .m = p.c_out,
          .n = pixels,
          .k = p.c_in,
          .c = {p.out.image, p.out.channel, p.out.col},
          .a = {0, p.weight_out_stride, p.weight_in_stride},
          .b = {p.x.image, p.x.channel, p.x.col},
          .bias = {0, p.bias_stride, 0},
          .alpha = 1,
          .reproducible = p.reproducible};
}

gemm::Problem product_of(const Problem& p) { return product_of(p, p.rows * p.cols); }

std::string example(const Problem& p) {
  const auto field = [](const char* name, const ky_image_strides& s) {
    return text(R"("{}":[{},{},{},{}],)", name, s.image, s.channel, s.row, s.col);
  };
  std::string json =
      text(R"({{"type":"{}","out_type":"{}",)", type_name(p.type), type_name(p.out_type));
  if (p.bias_type != 0) json += text(R"("bias_type":"{}",)", type_name(p.bias_type));
  json += text(R"("images":{},"c_out":{},"c_in":{},"rows":{},"cols":{},)", p.images, p.c_out,
               p.c_in, p.rows, p.cols);
  return json + field("out", p.out) + field("x", p.x) +
         text(R"("weight":[{},{}],"activation":"{}","reproducible":{}}})", p.weight_out_stride,
              p.weight_in_stride, activation_name(p.activation), p.reproducible != 0);
}

/// A batch of products for each row or for each image, whichever makes for fewer calls.
class Lowered {
 public:
  Lowered(const Kernel& kernel, const ky_call& call) : kernel_(kernel), call_(call) {
    const auto& p = *static_cast<const Problem*>(call.problem);
    loop_.add(p.images, {p.out.image, p.x.image});
    loop_.add(p.rows, {p.out.row, p.x.row});
    loop_.merge(KY_CONV1X1_OUT);
    const Nest::Level batch = loop_.take_longest();
    calls_ = p.images * p.rows / batch.size;
    product_ = product_of(p, p.cols);
    product_.batch = batch.size;
    product_.c.batch = batch.strides[KY_CONV1X1_OUT];
    product_.b.batch = batch.strides[KY_CONV1X1_X];
    swapped_ = gemm::canonicalise(product_);
    call_.problem = &product_;
  }
  Lowered(const Lowered&) = delete;
  Lowered& operator=(const Lowered&) = delete;
  ~Lowered() = default;

  [[nodiscard]] const char* objection() const { return kernel_.objection(call_); }
  [[nodiscard]] double estimate() const { return product(calls_) * kernel_.estimate(&call_); }

  ky_status run(void* const* slots) const {
    ky_status status = KY_OK;
    std::int64_t done = 0;
    loop_.for_each([&](const Offsets& at) {
      const auto moved = [&](int slot, ky_type type) -> void* {
        return static_cast<std::byte*>(slots[slot]) + at[slot] * size_of(type);
      };
      void *weight = slots[KY_CONV1X1_WEIGHT], *x = moved(KY_CONV1X1_X, product_.type);
      const Slots own{moved(KY_CONV1X1_OUT, product_.c_type), swapped_ ? x : weight,
                      swapped_ ? weight : x, slots[KY_CONV1X1_BIAS]};
      if (status == KY_OK) status = kernel_.run(&call_, own.data());
      if (status == KY_OK) ++done;
    });
    // KY_ERROR_MEMORY promises that nothing is written. The job sees to that only on the host.
    const bool half_way = status == KY_ERROR_MEMORY && done > 0 && call_.queue != nullptr;
    return half_way ? KY_ERROR_PLUGIN : status;
  }

 private:
  const Kernel& kernel_;
  ky_call call_;
  gemm::Problem product_{};
  Nest loop_;
  std::int64_t calls_ = 1;
  bool swapped_ = false;
};

constexpr Lowering to_gemm{
    "gemm",
    [](const Kernel& kernel, const ky_call& call) { return Lowered(kernel, call).objection(); },
    [](const Kernel& kernel, const ky_call& call) { return Lowered(kernel, call).estimate(); },
    [](const Kernel& kernel, const ky_call& call, void* const* slots) {
      return Lowered(kernel, call).run(slots);
    }};

/// A product's trial, with its columns read as rows of pixels.
class ConvTrial final : public Trial {
 public:
  ConvTrial(const Problem& like, Spacing spacing)
      : p_(like), product_(gemm::make_trial(product_of(like), spacing)) {
    const auto& own = *static_cast<const gemm::Problem*>(product_->problem());
    p_.out = {own.c.batch, own.c.row, own.c.col * p_.cols, own.c.col};
    p_.x = {own.b.batch, own.b.row, own.b.col * p_.cols, own.b.col};
    p_.weight_out_stride = own.a.row;
    p_.weight_in_stride = own.a.col;
    p_.bias_stride = own.bias.row;
  }

  [[nodiscard]] const void* problem() const override { return &p_; }
  [[nodiscard]] double work() const override { return product_->work(); }
  void reset() override { product_->reset(); }

  [[nodiscard]] Slots slots() override {
    const Slots own = product_->slots();
    return {own[KY_GEMM_C], own[KY_GEMM_B], own[KY_GEMM_A], own[KY_GEMM_BIAS]};
  }

  [[nodiscard]] std::string describe() const override {
    return text("images={} c_out={} c_in={} pixels={}x{}", p_.images, p_.c_out, p_.c_in, p_.rows,
                p_.cols);
  }

  [[nodiscard]] std::string fault(ky_status status, Rigour rigour) override {
    return product_->fault(status, rigour);
  }

 private:
  Problem p_;
  std::unique_ptr<Trial> product_;
};

class Conv1x1Operation final : public Operation {
 public:
  constexpr Conv1x1Operation() : Operation("conv1x1", "conv1x1", &to_gemm) {}

  [[nodiscard]] Profile profile(const Request& request) const override {
    const Problem& p = problem_of(request);
    const gemm::Problem product = product_of(p);
    Profile profile = gemm_operation.profile({&gemm_operation, &product});
    if (gemm::order_of(product.c) == gemm::by_columns) profile.class_name += "/channels";
    if (p.rows > 1) profile.class_name += " in rows";
    profile.example = example(p);
    return profile;
  }

  [[nodiscard]] Footprint footprint(void* problem) const override {
    Problem& p = *static_cast<Problem*>(problem);
    const auto sides = [&](std::int64_t channels, ky_image_strides& s) {
      return std::vector<Extent::Side>{
          {p.images, &s.image}, {channels, &s.channel}, {p.rows, &s.row}, {p.cols, &s.col}};
    };
    std::vector<Extent> all{{KY_CONV1X1_OUT, p.out_type, Access::write, sides(p.c_out, p.out)},
                            {KY_CONV1X1_X, p.type, Access::read, sides(p.c_in, p.x)},
                            {KY_CONV1X1_WEIGHT,
                             p.type,
                             Access::read,
                             {{p.c_out, &p.weight_out_stride}, {p.c_in, &p.weight_in_stride}}}};
    if (p.bias_type != 0) {
      all.push_back({KY_CONV1X1_BIAS, p.bias_type, Access::read, {{p.c_out, &p.bias_stride}}});
    }
    return {all};
  }

  [[nodiscard]] Trials samples(const Request& request) const override {
    constexpr std::array<std::array<std::int64_t, 5>, 5> sizes{
        {{1, 1, 1, 1, 1}, {3, 2, 5, 2, 3}, {2, 7, 3, 3, 6}, {1, 3, 531, 1, 5}, {1, 19, 21, 5, 14}}};
    Problem p = problem_of(request);
    const bool in_rows = p.rows > 1;
    Trials trials;
    for (const auto& size : sizes) {
      std::tie(p.images, p.c_out, p.c_in, p.rows, p.cols) = std::tuple_cat(size);
      if (!in_rows) p.cols *= std::exchange(p.rows, 1);
      trials.push_back(make_sample(p));
    }
    return trials;
  }

  [[nodiscard]] std::unique_ptr<Trial> stand_in(const Request& request,
                                                StandInLimits limits) const override {
    Problem p = problem_of(request);
    const auto shrink = [&](std::int64_t& size, std::int64_t floor) {
      while (size > floor && (gemm::work_of(product_of(p)) > limits.work ||
                              gemm::bytes_of(product_of(p)) > limits.bytes)) {
        size = std::max(size * 3 / 4 / floor * floor, floor);
      }
    };
    shrink(p.images, 1);
    shrink(p.rows, 8);
    shrink(p.cols, 256);
    shrink(p.c_in, 128);
    shrink(p.c_out, 128);
    return std::make_unique<ConvTrial>(p, Spacing::faithful);
  }

 private:
  static const Problem& problem_of(const Request& request) {
    return *static_cast<const Problem*>(request.problem);
  }
};

constinit const Conv1x1Operation operation;

}  // namespace

void canonicalise(Problem& p) {
  const auto even = [&](const ky_image_strides& s) { return s.row == p.cols * s.col; };
  if (p.cols == 1) {
    p.out.col = p.out.row;
    p.x.col = p.x.row;
  }
  if (even(p.out) && even(p.x)) p.cols *= std::exchange(p.rows, 1);
  for (const auto& [s, channels] : {std::pair{&p.out, p.c_out}, {&p.x, p.c_in}}) {
    if (p.cols == 1) s->col = s->channel == 1 ? channels : 1;
    if (channels == 1) s->channel = s->col == 1 ? p.rows * p.cols : 1;
    if (p.rows == 1) s->row = p.cols * s->col;
  }
  if (p.c_in == 1) p.weight_in_stride = 1;
}

ClassKey classify(const Problem& p) {
  const gemm::Problem product = product_of(p);
  ClassKey key = gemm::classify(product);
  key.kind |= pack_fields<4>(1, gemm::order_of(product.c), p.rows > 1) << 48;
  return key;
}

// The caller's strides say nothing of a side of size 1, so samples take only the class's.
std::unique_ptr<Trial> make_sample(const Problem& like) {
  const gemm::Problem product = product_of(like);
  const ky_matrix_strides out = gemm::general_strides(gemm::order_of(product.c));
  const ky_matrix_strides x = gemm::general_strides(gemm::order_of(product.b));
  const ky_matrix_strides weight = gemm::general_strides(gemm::order_of(product.a));
  Problem p = like;
  p.out = {out.batch, out.row, 0, out.col};
  p.x = {x.batch, x.row, 0, x.col};
  p.weight_out_stride = weight.row;
  p.weight_in_stride = weight.col;
  p.bias_stride = 1;
  return std::make_unique<ConvTrial>(p, Spacing::awkward);
}

void sweep(SweepBuilder& builder) {
  const ky_type type = builder.type();
  if (!is_floating(type)) return;
  constexpr std::int64_t c_out = 24, c_in = 16, pixels = 48;
  const auto add = variants_of(builder, Problem{.size = sizeof(Problem),
                                                .type = type,
                                                .out_type = type,
                                                .images = 2,
                                                .c_out = c_out,
                                                .c_in = c_in,
                                                .rows = 1,
                                                .cols = pixels,
                                                .out = {c_out * pixels, pixels, pixels, 1},
                                                .x = {c_in * pixels, pixels, pixels, 1},
                                                .weight_out_stride = c_in,
                                                .weight_in_stride = 1});
  add("", [](auto&) {});
  add("channels last", [](auto& p) {
    p.out = {c_out * pixels, 1, c_out * pixels, c_out},
    p.x = {c_in * pixels, 1, c_in * pixels, c_in};
  });
  add("strided", [](auto& p) {
    p.rows = 4, p.cols = 12, p.x = {4 * c_in * pixels, 4 * pixels, 48, 2};
  });
  for (ky_activation a = KY_ACTIVATION_NONE; a <= KY_ACTIVATION_TANH; ++a) {
    add(text("bias, {}", activation_name(a)),
        [&](auto& p) { p.bias_type = p.type, p.bias_stride = 1, p.activation = a; });
  }
  add("reproducible", [](auto& p) { p.reproducible = 1; });
}

}  // namespace ky::core::conv1x1

const ky::core::Operation& ky::core::conv1x1_operation = conv1x1::operation;
