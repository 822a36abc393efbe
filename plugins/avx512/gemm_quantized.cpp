#include "avx512/kernels.hpp"
#include "avx512/traits.hpp"
#include "cpu/gemm/narrow/kernels.hpp"

void ky::cpu::add_quantized_kernels(KernelTable& table) {
  add_quantized_rows_kernels<Avx512<float>>(table, 150e9);
  add_decoded_rows_kernel<Avx512<float>, 7, 8>(table, 150e9);
  add_vnni_kernels(table);
}
