#include "avx2/integer_dots.hpp"
#include "cpu/gemm/narrow/kernels.hpp"

void ky::cpu::add_quantized_kernels(KernelTable& table) {
  add_quantized_rows_kernels<Avx2<float>>(table, 90e9);
  add_decoded_rows_kernel<Avx2<float>, 4, 6>(table, 90e9);
  add_integer_kernels<Avx2<float>, Avx2Dots>(table, "_integer", 90e9);
}
