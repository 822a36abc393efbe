// The pointwise convolution, lowered to out[pixels, c_out] = x[pixels, c_in] @ weight.T.
//
// At stride 1 kernels read the image where it is, in either layout. At other strides the pixels
// that count are no longer evenly spaced, so they are first gathered, a piece at a time.
//
// On a device, and wherever a plugin has kernels of its own for it, it stays a convolution.
#include "ops/conv1x1/conv1x1_problem.hpp"
#include "ops/copy.hpp"
#include "ops/gemm/product_job.hpp"
#include "ops/operations.hpp"
#include "ops/rollback.hpp"

namespace ky::core {
namespace {

enum { out_operand, x_operand, weight_operand, bias_operand };
enum { image, channel, height, width };

std::int64_t largest_divisor(std::int64_t of, std::int64_t at_most) {
  std::int64_t divisor = std::clamp<std::int64_t>(at_most, 1, of);
  while (of % divisor != 0) --divisor;
  return divisor;
}

class Conv1x1Job final : public gemm::ProductJob {
 public:
  Conv1x1Job(const ky_tensor* out, const ky_tensor* x, const ky_tensor* weight,
             const ky_conv1x1_options* given)
      : ProductJob(conv1x1_as_gemm_operation) {
    const ky_conv1x1_options options = read_struct(given, "options");
    if (options.stride_h < 0 || options.stride_w < 0) {
      fail(KY_ERROR_VALUE, "the stride is ({}, {}); expected positive numbers", options.stride_h,
           options.stride_w);
    }
    stride_h_ = std::max(options.stride_h, 1);
    stride_w_ = options.stride_w != 0 ? options.stride_w : stride_h_;
    operands[out_operand].set_output(out, "out");
    operands[x_operand].set_input(x, "x");
    set_b_and_epilogue(weight, "weight", options.packed, options.bias, options.activation);
    check_shapes();
    set_stream(options.stream);
  }

 private:
  [[nodiscard]] std::unique_ptr<Job> clone() const override {
    return std::make_unique<Conv1x1Job>(*this);
  }

  void check_shapes() const {
    const Operand &x = operands[x_operand], &weight = operands[weight_operand];
    x.expect_rank(4, 4);
    weight.expect_rank(2, 4);
    const std::int64_t c_out = weight.shape[0];
    weight.expect_shape({c_out, x.shape[channel], 1, 1}, weight.rank == 2 ? 2 : 4,
                        "with x's channels");
    operands[out_operand].expect_shape(
        {x.shape[image], c_out, (x.shape[height] + stride_h_ - 1) / stride_h_,
         (x.shape[width] + stride_w_ - 1) / stride_w_},
        4, "from x, weight and the stride");
    if (const Operand& bias = operands[bias_operand]; bias.present()) {
      bias.expect_shape({c_out}, 1, "one for each output channel");
    }
  }

  [[nodiscard]] double work() const override {
    return work_at_depth(operands[x_operand].shape[channel]);
  }

  [[nodiscard]] bool is_lowered() const { return op_ != &conv1x1_operation; }

  [[nodiscard]] const void* problem() const override {
    return is_lowered() ? ProductJob::problem() : &whole_;
  }

  [[nodiscard]] ClassKey classify(const Slots& slots) const override {
    return is_lowered() ? ProductJob::classify(slots) : conv1x1::classify(whole_);
  }

  /// Sets `used_` to the pixels that count.
  void apply_stride() {
    const Operand& out = operands[out_operand];
    used_ = operands[x_operand];
    for (const auto& [dim, stride] : {std::pair{height, stride_h_}, {width, stride_w_}}) {
      used_.shape[dim] = out.shape[dim];
      used_.strides[dim] *= out.shape[dim] > 1 ? stride : 0;
    }
    used_.measure("x");
  }

  /// Narrows `used_` to one piece, and sets `pieces_` to the loop over them.
  void cut_into_pieces() {
    constexpr std::int64_t piece_bytes = 4 << 20;
    const Operand& out = operands[out_operand];
    gathers_ = used_.count > 0 && used_.count < operands[x_operand].count;
    pieces_.clear();
    if (!gathers_) return;

    for (const int dim : {image, height, width}) {
      const std::int64_t whole = used_.shape[dim];
      const std::int64_t bytes_each = used_.count / whole * size_of(used_.type);
      const std::int64_t part = largest_divisor(whole, piece_bytes / bytes_each);
      pieces_.add(whole / part, {out.strides[dim] * part, used_.strides[dim] * part});
      used_.shape[dim] = part;
      used_.measure("x");
    }
    gathered_ = dense_like(used_);
  }

  void lower(const Context& context) override {
    if (!has_work_) return;
    apply_stride();
    const bool whole =
        used_.count > 0 &&
        (device_ != nullptr || context.field(conv1x1_operation, nullptr).has_own_kernels);
    op_ = whole ? &conv1x1_operation : &conv1x1_as_gemm_operation;
    whole ? keep_whole(context) : lower_to_gemm(context);
  }

  void keep_whole(const Context& context) {
    const View &out = operands[out_operand], &weight = operands[weight_operand];
    const auto strides = [](const View& view) {
      return ky_image_strides{view.strides[image], view.strides[channel], view.strides[height],
                              view.strides[width]};
    };
    whole_ = {.size = sizeof whole_,
              .type = problem_.type,
              .out_type = problem_.c_type,
              .bias_type = problem_.bias_type,
              .activation = problem_.activation,
              .images = out.shape[image],
              .c_out = out.shape[channel],
              .c_in = used_.shape[channel],
              .rows = out.shape[height],
              .cols = out.shape[width],
              .out = strides(out),
              .x = strides(used_),
              .weight_out_stride = weight.strides[0],
              .weight_in_stride = weight.strides[1],
              .bias_stride = operands[bias_operand].broadcast_stride(0, 1),
              .reproducible = context.options().reproducible ? 1 : 0};
    conv1x1::canonicalise(whole_);
    slot_of_[x_operand] = KY_CONV1X1_X;
    slot_of_[weight_operand] = KY_CONV1X1_WEIGHT;
    loop_.clear();
    layouts_ = nullptr;
    gathers_ = false;
  }

  void lower_to_gemm(const Context& context) {
    cut_into_pieces();
    const View &out = operands[out_operand], &x = gathers_ ? gathered_ : used_;
    const View &weight = operands[weight_operand], &bias = operands[bias_operand];
    loop_.clear();
    for (const int dim : {image, height, width}) {
      loop_.add(x.shape[dim], {out.strides[dim], x.strides[dim]});
    }
    loop_.merge(out_operand);
    const Nest::Level pixels = loop_.take_innermost();
    const Nest::Level batch = loop_.take_longest();

    gemm::Problem& p = problem_;
    p.batch = batch.size;
    p.m = pixels.size;
    p.n = out.shape[channel];
    p.k = x.shape[channel];
    p.c = {batch.strides[out_operand], pixels.strides[out_operand], out.strides[channel]};
    p.a = {batch.strides[x_operand], pixels.strides[x_operand], x.strides[channel]};
    p.b = {0, weight.strides[1], weight.strides[0]};
    p.bias = {0, 0, bias.broadcast_stride(0, 1)};
    p.alpha = 1;
    finish_lowering(context, packed_ != nullptr ? &packed_->transposed_layouts : nullptr);
  }

  [[nodiscard]] bool is_one_call() const override { return !gathers_ && loop_.empty(); }

  void run(const Binding& binding, const Slots& slots) const override {
    if (!gathers_ && !binding_loops(binding)) return Job::run(binding, slots);
    // While this is held, the scratch that the first call gets is kept for the others.
    const Scratch memory = scratch(gathers_ ? gathered_.high : 0);
    Rollback rollback(operands, slot_of_, slots, binding.queue);
    if (!gathers_ || !pieces_.empty() || !loop_.empty()) rollback.save_for(binding);
    rollback.around([&] {
      gathers_ ? run_pieces(binding, slots, memory, rollback) : run_loop(binding, slots, rollback);
    });
  }

  /// Whether a GEMM kernel takes the whole convolution, by a call for each image or row.
  [[nodiscard]] bool binding_loops(const Binding& binding) const {
    return !is_lowered() && binding.device == nullptr && !binding.is_plain() && whole_.images > 1 &&
           whole_.rows > 1;
  }

  void run_pieces(const Binding& binding, const Slots& slots, const Scratch& memory,
                  Rollback& rollback) const {
    const int x_slot = slot_of_[x_operand];
    pieces_.for_each([&](const Offsets& at) {
      View from = used_, to = gathered_;
      from.data = static_cast<std::byte*>(slots[x_slot]) + at[x_operand] * size_of(from.type);
      to.data = static_cast<std::byte*>(memory.get());
      gather(to, from, binding.call);

      Slots piece = slots;
      piece[0] = static_cast<std::byte*>(slots[0]) + at[out_operand] * size_of(problem_.c_type);
      piece[x_slot] = to.data;
      run_loop(binding, piece, rollback);
    });
  }

  /// Copies on the kernel's threads, each a range of the outermost dimension in memory.
  static void gather(const View& to, const View& from, const ky_call& call) {
    const auto dim = std::max_element(&to.strides[0], &to.strides[4]) - to.strides.data();
    const std::int64_t parts = std::min<std::int64_t>(call.threads, to.shape[dim]);
    auto copy_part = [&](std::int64_t part) {
      const std::int64_t first = to.shape[dim] * part / parts;
      std::array views{to, from};
      for (View& view : views) {
        view.data += first * view.strides[dim] * size_of(view.type);
        view.shape[dim] = to.shape[dim] * (part + 1) / parts - first;
      }
      copy_elements(views[0], views[1]);
    };
    const auto task = [](void* arg, std::int64_t part, std::int32_t) {
      (*static_cast<decltype(copy_part)*>(arg))(part);
    };
    call.host->parallel_for(call.host, call.threads, parts, task, &copy_part);
  }

  int stride_h_ = 1, stride_w_ = 1;
  bool gathers_ = false;
  View used_, gathered_;
  Nest pieces_;
  ky_conv1x1_problem whole_{};
};

}  // namespace
}  // namespace ky::core

using namespace ky::core;

ky_status ky_conv1x1(ky_context* context, const ky_tensor* out, const ky_tensor* x,
                     const ky_tensor* weight, const ky_conv1x1_options* options) {
  return perform_job<Conv1x1Job>(context, out, x, weight, options);
}

ky_status ky_prepare_conv1x1(ky_context* context, const ky_tensor* out, const ky_tensor* x,
                             const ky_tensor* weight, const ky_conv1x1_options* options,
                             ky_prepared** prepared) {
  return prepare_job<Conv1x1Job>(context, prepared, out, x, weight, options);
}
