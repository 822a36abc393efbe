// The GEMM microkernel: a tile of C that stays in registers while A and B stream past.
//
// Each step of depth loads `Vectors` vectors from a row of B and broadcasts `Rows` elements of A,
// for Rows * Vectors multiply-adds. An edge is the same code with fewer rows or vectors, and with
// the last vector `Masked`. The whole sizes, which do nearly all of a large product, are compiled
// again for each usual `Path`. sdk/gemm.hpp has the contract.
#pragma once

#include "cpu/gemm/tile_prefetch.hpp"
#include "cpu/gemm/tile_sums.hpp"

namespace ky::cpu {

/// What a tile knows of its operands. Where strides are constants, nearly every instruction is a
/// load or a multiply-add. That counts on narrow cores, and on any whose other thread is busy.
struct Path {
  enum A { any_a, rows, a_panel } a;  ///< `rows` are contiguous
  enum B {
    any_b,
    b_rows,   ///< contiguous
    b_panel,  ///< as wide as the tile
    lines,    ///< panels of one cache line each
    copied,   ///< contiguous rows, which the tile copies to a panel
  } b;
};

template <class S, int Rows, int Vectors, bool Masked, Path P>
class Tile {
  using T = typename S::Element;
  using Vec = typename S::Vec;
  using Tail = typename S::Tail;
  using C = TileSums<S, Rows, Vectors, Masked>;
  using Sums = typename C::Sums;
  static constexpr int width = Vectors * S::lanes;
  static constexpr int per_line = 64 / sizeof(T);
  static constexpr bool b_in_panel = P.b == Path::b_panel || P.b == Path::lines;
  static constexpr bool b_in_lines = P.b == Path::any_b || P.b == Path::lines;

  /// Whether the registers hold the sums, and what several steps in a row take of A and B.
  static constexpr bool has_room = [] {
    if constexpr (requires { typename S::TileLoop; }) {
      return S::TileLoop::fits(Rows, Vectors, P.a == Path::a_panel);
    } else {
      return (Rows + 1) * Vectors < S::registers;
    }
  }();

  /// Steps in each turn of the inner loop.
  static constexpr int together = P.a == Path::any_a || P.b == Path::copied || !has_room ? 1 : 4;

  using Fetch = FetchOwn < divide_up(width, per_line),
        P.b == Path::b_panel&& width<2 * per_line, P.a == Path::a_panel && (Rows > 8)>;

  /// How far a tile has come in A and B.
  struct Cursor {
    const T *a, *b;
    T* b_copy;
    int64_t a_row, a_depth, b_depth, b_line;
    int64_t left;  ///< steps of depth
  };

 public:
  [[gnu::noinline]] KY_ALL_REGISTERS static void multiply(const Tiles<T>& t) {
    const Tail tail(t.cols - (Vectors - 1) * S::lanes);
    const T *a = t.a, *b = t.b, *bias = t.bias;
    T *c = t.c, *b_copy = t.b_copy;
    const bool bare =
        t.alpha == 1 && t.beta == 0 && bias == nullptr && t.clamp == KY_ACTIVATION_NONE;
    for (int64_t left = t.count; left > 0; --left) {
      Sums sums;
      if (KY_USUALLY(t.partial == nullptr)) {
        C::clear(sums);
      } else {
        C::resume(sums, t.partial + (c - t.c), t.partial_row, tail);
      }
      Cursor at = start(t, a, b, b_copy);
      sum_up(sums, at, t, c, tail);
      if (__builtin_expect_with_probability(bare, 1, 0.7) == 0) C::finish(sums, t, c, bias, tail);
      C::store(sums, c, t.c_row, tail);
      a += t.a_next;
      b += t.b_next;
      c += t.c_next;
      b_copy = at.b_copy;
      if (bias != nullptr) bias += t.bias_next;
    }
  }

 private:
  /// The loop: takes `steps` steps of depth, `Turn` at a time.
  template <int Turn, class Policy>
  [[gnu::always_inline]] static void advance(Sums& sums, Cursor& at, int64_t steps, Tail tail,
                                             Policy fetch) {
    at.left -= steps;
    if constexpr (requires { requires Turn == S::TileLoop::turn; }) {  // an instruction set's own
      return S::TileLoop::template advance<P.a == Path::a_panel>(sums, at, steps, fetch);
    }
    std::array<int64_t, Rows> rows;  // the bytes from `a` to each row's element
    KY_UNROLLED for (int i = 0; i < Rows; ++i) rows[i] = i * at.a_row * int64_t{sizeof(T)};
#pragma GCC unroll 1
    for (; KY_USUALLY(steps > 0); steps -= Turn) {
      KY_UNROLLED for (int step = 0; step < Turn; ++step) {
        fetch(at, step);
        std::array<Vec, Vectors> b;
        KY_UNROLLED for (int v = 0; v < Vectors; ++v) {
          const int line = v * S::lanes / per_line;
          b[v] = C::load(at.b + line * (at.b_line - per_line), v, tail);
        }
        if constexpr (P.b == Path::copied) copy(b, at.b_copy);
        const auto* a =
            reinterpret_cast<const char*>(at.a + (P.a == Path::any_a ? 0 : step * at.a_depth));
        KY_UNROLLED for (int i = 0; i < Rows; ++i) {
          // Or GCC keeps each step's own offsets, on the stack.
          if (P.a != Path::a_panel && i > 0) make_opaque(rows[i]);
          const Vec element = S::broadcast(load_bytes<T>(a + rows[i]));
          KY_UNROLLED for (int v = 0; v < Vectors; ++v) multiply_add(sums[i][v], element, b[v]);
        }
        if constexpr (P.a == Path::any_a) at.a += at.a_depth;
        at.b += at.b_depth;
        make_opaque(at.a);
        if constexpr (!b_in_panel) make_opaque(at.b);
      }
      if constexpr (P.a != Path::any_a) at.a += Turn * at.a_depth;
      make_opaque(at.b);
    }
  }

  /// Goes through the whole depth, with the prefetching that the driver asks for.
  [[gnu::always_inline]] static void sum_up(Sums& sums, Cursor& at, const Tiles<T>& t, T* c,
                                            Tail tail) {
    if (t.next_a != nullptr) {
      // In L1 any sooner, C would be pushed out again by the stream of B.
      if (at.left > c_lookahead) prefetch_tile<Rows, width, 2>(c, t.c_row);
      for (const int64_t until : {c_lookahead, 0}) {
        if (until == 0) prefetch_tile<Rows, width, 3>(c, t.c_row);
        while (at.left >= until + depth_per_prefetch) {
          int64_t steps = (at.left - until) & -together;
          if ((t.next_a->rows | t.next_b->rows) != 0) {
            t.next_a->step();
            t.next_b->step();
            steps = depth_per_prefetch;
          }
          advance<together>(sums, at, steps, tail, Fetch{});
        }
      }
    } else if constexpr (together > 1) {
      advance<together>(sums, at, at.left & -together, tail, FetchNothing{});
    }
    if (at.left > 0) advance<1>(sums, at, at.left, tail, FetchNothing{});
  }

  /// The strides that the path knows are constants.
  [[gnu::always_inline]] static Cursor start(const Tiles<T>& t, const T* a, const T* b, T* b_copy) {
    return {a,
            b,
            b_copy,
            P.a == Path::a_panel ? 1 : t.a_row,
            P.a == Path::a_panel ? Rows
            : P.a == Path::rows  ? 1
                                 : t.a_depth,
            P.b == Path::b_panel ? width
            : P.b == Path::lines ? per_line
                                 : t.b_depth,
            b_in_lines ? t.b_line : per_line,
            t.depth};
  }

  [[gnu::always_inline]] static void multiply_add(Vec& sum, Vec a, Vec b) {
    if constexpr (requires { S::dot_pairs(a, b, sum); }) {
      sum = S::dot_pairs(a, b, sum);
    } else {
      accumulate<S>(sum, a, b);
    }
  }

  [[gnu::always_inline]] static void copy(const std::array<Vec, Vectors>& row, T*& panel) {
    __builtin_prefetch(panel + b_lookahead * width, 1);
    KY_UNROLLED for (int v = 0; v < Vectors; ++v) store_bytes(panel + v * S::lanes, row[v]);
    panel += width;
  }
};

/// The driver's strips have this many rows or one more, but for the last of a short block.
constexpr int least_hot_rows(int rows) { return rows > 1 ? rows - 1 : 1; }

/// Beyond this, a tile has no register for each row of A, and only its whole size is hot.
inline constexpr int most_rows_in_place = 8;

template <class S, int Rows, int Vectors>
void multiply_hot_tiles(const Tiles<typename S::Element>& t) {
  constexpr int width = Vectors * S::lanes, per_line = 64 / sizeof(typename S::Element);
  const auto take = [&]<Path::A A, Path::B B>() KY_INLINE {
    Tile<S, Rows, Vectors, A == Path::any_a && S::free_masks, Path{A, B}>::multiply(t);
    return true;
  };
  const bool contiguous = t.b_line == per_line;
  const auto take_packed = [&]<Path::A A>() KY_INLINE {
    if constexpr (width > per_line && width % per_line == 0) {
      if (!contiguous) return take.template operator()<A, Path::lines>();
    }
    return t.b_depth == width && take.template operator()<A, Path::b_panel>();
  };
  if constexpr (Rows > 1) {
    if (t.a_depth == Rows && t.a_row == 1 && take_packed.template operator()<Path::a_panel>())
      return;
  }
  if constexpr (Rows <= most_rows_in_place) {
    if constexpr (Rows > 1) {
      if (t.b_copy != nullptr && take.template operator()<Path::rows, Path::copied>()) return;
    }
    if (t.a_depth == 1 && (take_packed.template operator()<Path::rows>() ||
                           take.template operator()<Path::rows, Path::b_rows>())) {
      return;
    }
  }
  take.template operator()<Path::any_a, Path::any_b>();
}

/// Multiplies tiles of any size up to Rows by Vectors.
template <class S, int Rows, int Vectors>
void multiply_tiles(const Tiles<typename S::Element>& tiles) {
  static constexpr auto by_size = [] {
    using Multiply = void (*)(const Tiles<typename S::Element>&);
    std::array<std::array<Multiply, std::size_t{2} * Vectors>, Rows> table{};
    unrolled<Rows * Vectors>([&](auto i) {
      constexpr int rows = i / Vectors + 1, vectors = i % Vectors + 1;
      constexpr Path any{Path::any_a, Path::any_b};
      constexpr int least_hot = Rows > most_rows_in_place ? Rows : least_hot_rows(Rows);
      table[rows - 1][2 * vectors - 2] = Tile<S, rows, vectors, true, any>::multiply;
      if constexpr (vectors == Vectors && rows >= least_hot) {
        table[rows - 1][2 * vectors - 1] = multiply_hot_tiles<S, rows, vectors>;
      } else {
        table[rows - 1][2 * vectors - 1] = Tile<S, rows, vectors, S::free_masks, any>::multiply;
      }
    });
    return table;
  }();
  const unsigned cols = tiles.cols;
  by_size[tiles.rows - 1][(cols - 1) / S::lanes + cols / S::lanes](tiles);
}

}  // namespace ky::cpu
