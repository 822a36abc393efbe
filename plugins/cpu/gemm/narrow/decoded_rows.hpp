// Some dozen rows times quantised weights, with the bits of the f32 product.
//
// A pass that only decodes would leave the multipliers idle for a fifth of such a product. Here the
// first strip of rows decodes as it multiplies, and leaves the floats in L1 for the other strips.
// Those prefetch the next weights meanwhile.
#pragma once

#include "cpu/gemm/columns.hpp"
#include "cpu/gemm/estimates.hpp"
#include "cpu/gemm/narrow/decode.hpp"
#include "sdk/gemm_finish.hpp"

namespace ky::cpu {

/// The first strip has `FirstRows`, few enough to leave registers for decoding. The others have up
/// to `MostRows`. Its kernel's `config` is a VectorRate.
template <class S, int FirstRows, int MostRows>
class DecodedRowsGemm {
  using Vec = typename S::Vec;
  static constexpr int across = 2, width = across * S::lanes;
  static constexpr int64_t block_depth = 4096 / width, block_cols = 384, sums_row = block_cols + 32;

 public:
  static const char* declines(const ky_call* call) {
    const auto& p = problem_of<ky_gemm_problem>(call);
    if (!detail::is_quantized(p.format)) return "is for quantised weights";
    return p.batch == 1 && p.m > 12 && p.m <= 64 ? nullptr : "is for one product of 13 to 64 rows";
  }

  static double estimate(const ky_call* call) { return estimate_decoded_rows(*call, width); }

  static ky_status run(const ky_call* call, void* const* operands) {
    const auto& p = problem_of<ky_gemm_problem>(call);
    const int64_t for_a = round_up(p.m * p.k, 16) + 16;
    const int64_t each = block_depth * width + p.m * (width + sums_row);
    const Scratch scratch(*call, 4 * (for_a + call->threads * each));
    if (scratch.failed()) return KY_ERROR_MEMORY;
    float* a = scratch.as<float>();
    const AnyMatrix given = Product<float>::of(p, operands, 0).a;
    for (int64_t strip = 0; strip <= later_strips(p); ++strip) {
      const Range rows = rows_of(p, strip);
      pack_from<S>(p.type, {a + rows.first * p.k, rows.size(), 0, from(given, rows.first, 0).data,
                            rows.size(), p.k, p.a.row, p.a.col});
    }
    share_columns<float>(
        *call, operands, 64, block_cols, [&](const Product<float>& block, ColumnBlock place) {
          float* decoded = a + for_a + place.worker * each;
          float *chains = decoded + block_depth * width, *totals = chains + p.m * width;
          for (int64_t j = 0; j < block.n; j += width) {
            const Decoding panel{
                .to = decoded,
                .from = static_cast<const std::byte*>(operands[KY_GEMM_PACKED]),
                .layout = QuantizedLayout::of(p),
                .cols = {place.first_col + j, place.first_col + std::min(j + width, block.n)}};
            sum_columns(p, panel, a, chains, totals + j);
          }
          Finisher<S>::finish(block.finishing(totals, sums_row));
        });
    return KY_OK;
  }

 private:
  /// Some rows of A, as a panel, and the sums of the chain that they are in.
  struct Strip {
    const float* a;
    float* chains;
  };

  static int64_t later_strips(const ky_gemm_problem& p) {
    return divide_up(p.m - FirstRows, MostRows);
  }

  static Range rows_of(const ky_gemm_problem& p, int64_t strip) {
    if (strip == 0) return {0, FirstRows};
    const Range own = share(p.m - FirstRows, strip - 1, later_strips(p));
    return {FirstRows + own.first, FirstRows + own.last};
  }

  /// What a strip prefetches: `step` bytes at each step of depth, in each panel.
  struct Fetch {
    const std::byte* from;
    int64_t step, next_panel;
  };

  template <int Rows>
  struct Sums {
    std::array<Vec, std::size_t{Rows} * across> all;

    [[gnu::always_inline]] explicit Sums(const float* from) {
      unrolled<Rows * across>([&](int i)
                                  KY_INLINE { all[i] = load_bytes<Vec>(from + i * S::lanes); });
    }
    [[gnu::always_inline]] void store(float* to) const {
      unrolled<Rows * across>([&](int i) KY_INLINE { store_bytes(to + i * S::lanes, all[i]); });
    }
    [[gnu::always_inline]] void add(const float* a, const std::array<Vec, across>& b) {
      unrolled<Rows>([&](int i) KY_INLINE {
        const Vec x = S::broadcast(a[i]);
        unrolled<across>([&](int v) KY_INLINE { accumulate<S>(all[i * across + v], x, b[v]); });
      });
    }
  };

  static void sum_columns(const ky_gemm_problem& p, Decoding d, const float* a, float* chains,
                          float* totals) {
    for (int64_t first = 0, chain = detail::chain_depth(p); first < p.k; first += chain) {
      const int64_t last = std::min(first + chain, p.k);
      std::fill_n(chains, p.m * width, 0.0F);
      for (int64_t depth = first; depth < last; depth += block_depth) {
        d.depth = {depth, std::min(depth + block_depth, last)};
        sum_block(p, d, a, chains);
      }
      for (int64_t i = 0; i < p.m * across; ++i) {
        float* total = totals + i / across * sums_row + i % across * S::lanes;
        const Vec sum = load_bytes<Vec>(chains + i * S::lanes);
        store_bytes(total, first == 0 ? sum : load_bytes<Vec>(total) + sum);
      }
    }
  }

  static void sum_block(const ky_gemm_problem& p, const Decoding& d, const float* a,
                        float* chains) {
    static constexpr auto by_rows = []<int... I>(std::integer_sequence<int, I...>) {
      return std::array{multiply<I + 1>...};
    }
    (std::make_integer_sequence<int, MostRows>{});
    const QuantizedLayout& layout = d.layout;
    const int64_t panel = d.cols.first / layout.width, depth = d.depth.size();
    const int64_t next_panel = d.cols.size() > layout.width ? layout.panel_bytes() : 0;
    const std::byte* start = d.from + layout.at(panel, 0);
    const auto strip_of = [&](Range rows) {
      return Strip{a + rows.first * p.k + d.depth.first * rows.size(), chains + rows.first * width};
    };

    const Strip first = strip_of(rows_of(p, 0));
    if ((d.depth.first | d.depth.last | layout.group) % layout.depth_unit == 0) {
      (layout.bits == 8 ? decode_and_multiply<8> : decode_and_multiply<4>)(d, first, next_panel);
    } else {
      Decoder<S, across>::decode(d);
      multiply<FirstRows>(first, d.to, depth, {start});
    }
    // The next block follows this one, or else starts the next columns.
    const int64_t strips = later_strips(p);
    const std::byte* next = d.depth.last < layout.rows
                                ? start + layout.panel_bytes() * d.depth.last / layout.rows
                                : start + layout.panel_bytes() + next_panel;
    const int64_t step = divide_up(layout.panel_bytes(), layout.rows * strips);
    for (int64_t strip = 0; strip < strips; ++strip) {
      const Range own = rows_of(p, strip + 1);
      by_rows[own.size() - 1](strip_of(own), d.to, depth,
                              {next + strip * depth * step, step, next_panel});
    }
  }

  template <int Rows>
  KY_ALL_REGISTERS static void multiply(Strip strip, const float* b, int64_t depth, Fetch fetch) {
    Sums<Rows> sums(strip.chains);
    const auto take = [&](int step) KY_INLINE {
      const float* row = b + step * width;
      sums.add(strip.a + step * Rows, {load_bytes<Vec>(row), load_bytes<Vec>(row + S::lanes)});
    };
    for (; KY_USUALLY(depth >= 4);
         depth -= 4, strip.a += int64_t{4} * Rows, b += int64_t{4} * width) {
      __builtin_prefetch(fetch.from, 0, 2);
      if (width > QuantizedLayout::width) __builtin_prefetch(fetch.from + fetch.next_panel, 0, 2);
      fetch.from += 4 * fetch.step;
      unrolled<4>(take);
    }
    for (int step = 0; step < depth; ++step) take(step);
    sums.store(strip.chains);
  }

  /// For a depth that starts and ends between words.
  template <int Bits>
  KY_ALL_REGISTERS static void decode_and_multiply(const Decoding& d, Strip strip,
                                                   int64_t next_panel) {
    using F = Fields<S, Bits>;
    const QuantizedLayout layout = d.layout;
    const Range depth = d.depth;
    const auto panel_of = [&](int v) { return v * S::lanes / layout.width * next_panel; };
    const auto col_of = [&](int v) { return v * S::lanes % layout.width; };
    const int64_t first_group = depth.first / layout.group;
    const std::byte* header = d.from + layout.at(d.cols.first / layout.width, first_group);
    float* to = d.to;
    F fields;
    Sums<FirstRows> sums(strip.chains);
    for (int64_t start = first_group * layout.group; start < depth.last;
         start += layout.group, header += layout.group_bytes(layout.group)) {
      const std::byte* lines = header + layout.header_bytes();
      std::array<Vec, across> scales, offsets;
      unrolled<across>([&](int v) KY_INLINE {
        scales[v] = scales_of<S>(header + panel_of(v), col_of(v), layout.half_scales);
        offsets[v] = layout.has_offsets ? offsets_of<S>(lines + panel_of(v), col_of(v)) : Vec{};
      });
      const Vec* in_memory = offsets.data();  // there are no registers left for them
      const int64_t first = std::max(depth.first - start, int64_t{0});
      lines += first / F::per_word * layout.line_bytes;
#pragma GCC unroll 1
      for (const float* end =
               strip.a + (std::min(depth.last - start, layout.group) - first) * FirstRows;
           KY_USUALLY(strip.a != end);
           strip.a += F::per_word * FirstRows, lines += layout.line_bytes) {
        std::array<typename F::Words, across> halves;
        unrolled<F::per_word>([&](auto step) KY_INLINE {
          fields.forget();
          asm volatile("" : "+r"(in_memory) : "m"(offsets));
          std::array<Vec, across> b;
          unrolled<across>([&](int v) KY_INLINE {
            if (step % F::per_half == 0)
              halves[v] = fields.half(lines + panel_of(v) + 4 * col_of(v), step / F::per_half);
            b[v] = S::fma(scales[v], fields.values(halves[v], step), in_memory[v]);
          });
          unrolled<across>([&](int v)
                               KY_INLINE { store_bytes(to + step * width + v * S::lanes, b[v]); });
          sums.add(strip.a + step * FirstRows, b);
        });
        to += F::per_word * width;
      }
    }
    sums.store(strip.chains);
  }
};

}  // namespace ky::cpu
