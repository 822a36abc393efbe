// leaver DEVICE [failing]: exits while a stream on that device is busy, and prints the result on
// the way out. With `failing`, that stream and a destroyed one each have a bad index.
#include <cstdio>
#include <cstdlib>
#include <kernelyard/kernelyard.hpp>
#include <vector>

namespace {

constexpr std::int64_t side = 96, rounds = 40;
std::vector<float> ones(side*side, 1), result(side*side);

}  // namespace

int main(int argc, char** argv) {
  std::atexit([] { std::printf("%g\n", result.back()); });
  const ky::Context context;
  const ky_device device = context.device(argv[1]);
  const ky::Stream stream = context.stream(device);
  const ky::Buffer a = context.to_device({ones.data(), {side, side}}, device);
  const ky::Buffer c = context.to_device({result.data(), {side, side}}, device);
  for (int i = 0; i < rounds; ++i) context.gemm(c, a, a, {.beta = 1, .stream = stream});
  context.copy({result.data(), {side, side}}, c, stream);
  if (argc > 2) {
    static const std::vector<std::int64_t> slots{71, 72};
    const auto scatter_at = [&](const ky::Tensor& index, const ky::Stream& on) {
      const auto first = [&](const ky::Buffer& buffer) {
        return ky::Tensor(buffer.data(), KY_F32, {1}).on(device);
      };
      context.scatter(first(c), index, first(a), {.stream = on});
    };
    const ky::Buffer one = context.to_device({&slots[0], {1}}, device);
    const ky::Buffer other = context.to_device({&slots[1], {1}}, device);
    scatter_at(one, context.stream(device));
    scatter_at(other, stream);
    std::exit(0);  // while the indices last
  }
  std::exit(0);
}
