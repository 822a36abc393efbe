// The kernels for quantised weights that have no tile, for an instruction set.
#pragma once

#include "cpu/gemm/narrow/decoded_rows.hpp"
#include "cpu/gemm/narrow/integer_pieces.hpp"
#include "cpu/gemm/tiled.hpp"
#include "sdk/gemm_finish.hpp"

namespace ky::cpu {

/// `per_strip` and `per_row` are in the times of one multiply-add, of which there are `flops` / 2 a
/// second.
template <class S, int Bits, class Pieces>
ky_kernel& add_quantized(KernelTable& table, const char* suffix, double flops, double per_strip,
                         double per_row) {
  QuantizedGemm gemm{.format = Bits == 8 ? KY_FORMAT_INT8 : KY_FORMAT_INT4,
                     .pack = packers_of<S>,
                     .finish = Finisher<S>::finish,
                     .per_strip = 2 * per_strip / flops,
                     .per_row = 2 * per_row / flops};
  set_strips<Pieces>(gemm);
  if constexpr (requires { Pieces::round; }) {
    gemm.round = Pieces::round;
    gemm.block_bytes = sizeof(typename Pieces::Block);
  }
  ky_kernel& kernel = table.add<QuantizedGemm>(
      "narrow_gemm", 0, {"narrow_gemm_int", Bits == 8 ? "8" : "4", suffix}, threaded_gemm);
  kernel.config = table.keep(gemm);
  return kernel;
}

template <class S>
void add_quantized_rows_kernels(KernelTable& table, double flops) {
  for (ky_kernel* kernel :
       {&add_quantized<S, 8, FloatPieces<S, 8>>(table, "_rows", flops, 1, 1),
        &add_quantized<S, 4, FloatPieces<S, 4>>(table, "_rows", flops, 1.3, 1)}) {
    if constexpr (S::fused) kernel->keeps_order = [](const ky_call*) { return 1; };
  }
}

template <class S, int FirstRows, int MostRows>
void add_decoded_rows_kernel(KernelTable& table, double flops) {
  ky_kernel& kernel = table.add<DecodedRowsGemm<S, FirstRows, MostRows>>(
      "narrow_gemm", 0, {"narrow_gemm_decoded_rows"}, threaded_gemm);
  kernel.config = table.keep(VectorRate{S::lanes, flops});
  mark_as_chained(kernel);
  mark_as_reading_panels(kernel);
}

/// They have an order of their own, and compete with it.
template <class S, template <int> class Dots>
void add_integer_kernels(KernelTable& table, const char* suffix, double flops,
                         const char* needs = nullptr) {
  for (ky_kernel* kernel : {&add_quantized<S, 8, IntegerPieces<S, 8, Dots<8>>>(table, suffix, flops,
                                                                               0.1, Dots<8>::cost),
                            &add_quantized<S, 4, IntegerPieces<S, 4, Dots<4>>>(
                                table, suffix, flops, 0.25, Dots<4>::cost)}) {
    kernel->keeps_order = nullptr;
    kernel->needs = needs;
  }
}

}  // namespace ky::cpu
