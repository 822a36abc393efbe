// BLAS's and CBLAS's real GEMMs, with 32-bit integers. All four become one column-major call.
#include <kernelyard/kernelyard.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <type_traits>

// The program's error handler, or else its BLAS's; null if neither has one. Defining it here would
// replace LAPACK's in every program that preloads this library.
extern "C" __attribute__((weak, visibility("default"))) void xerbla_(const char* routine,
                                                                     const int* position,
                                                                     std::size_t routine_length);

namespace {

constexpr int kRowMajor = 101, kColumnMajor = 102;
constexpr ky_transpose kIllegal = -1;

ky_transpose from_letter(char letter) {
  if (letter == 'N' || letter == 'n') return KY_NO_TRANS;
  return letter == 'T' || letter == 't' || letter == 'C' || letter == 'c' ? KY_TRANS : kIllegal;
}

/// CblasNoTrans, CblasTrans, CblasConjTrans, and OpenBLAS's CblasConjNoTrans.
ky_transpose from_cblas(int code) {
  if (code == 111 || code == 114) return KY_NO_TRANS;
  return code == 112 || code == 113 ? KY_TRANS : kIllegal;
}

template <class T>
struct Operand {
  ky_transpose trans;
  const T* data;
  int ld;

  [[nodiscard]] T at(std::int64_t row, std::int64_t col) const {
    return trans == KY_NO_TRANS ? data[row + col * ld] : data[col + row * ld];
  }
};

/// Column-major.
template <class T>
struct Product {
  int m, n, k;
  T alpha;
  Operand<T> a, b;
  T beta;
  T* c;
  int ldc;

  [[nodiscard]] bool reads_factors() const { return m > 0 && n > 0 && k > 0 && alpha != 0; }
  [[nodiscard]] bool changes_c() const { return reads_factors() || (m > 0 && n > 0 && beta != 1); }
};

template <class T>
constexpr const char* kRoutine = std::is_same_v<T, float> ? "SGEMM " : "DGEMM ";

/// A bad argument: its place in the Fortran routine's list, and what is wrong with it.
struct Fault {
  int position = 0;
  const char* why = nullptr;
};

/// If `swapped`, the caller's A and m are the product's B and n, and the words are the caller's.
template <class T>
Fault first_fault(const Product<T>& p, bool swapped) {
  const auto is_short = [](const Operand<T>& operand, int rows, int cols) {
    return operand.ld < std::max(1, operand.trans == KY_NO_TRANS ? rows : cols);
  };
  if (p.a.trans == kIllegal) return {1, swapped ? "transb is unknown" : "transa is unknown"};
  if (p.b.trans == kIllegal) return {2, swapped ? "transa is unknown" : "transb is unknown"};
  if (p.m < 0) return {3, swapped ? "n is negative" : "m is negative"};
  if (p.n < 0) return {4, swapped ? "m is negative" : "n is negative"};
  if (p.k < 0) return {5, "k is negative"};
  if (is_short(p.a, p.m, p.k)) return {8, swapped ? "ldb is too small" : "lda is too small"};
  if (is_short(p.b, p.k, p.n)) return {10, swapped ? "lda is too small" : "ldb is too small"};
  if (p.ldc < std::max(1, p.m)) return {13, "ldc is too small"};
  if (p.a.data == nullptr && p.reads_factors()) return {7, swapped ? "b is null" : "a is null"};
  if (p.b.data == nullptr && p.reads_factors()) return {9, swapped ? "a is null" : "b is null"};
  if (p.c == nullptr && p.changes_c()) return {12, "c is null"};
  return {};
}

void report(const char* routine, const Fault& fault) {
  const std::array position{fault.position, 0};  // also right as an integer of 64 bits
  if (xerbla_ != nullptr) return xerbla_(routine, position.data(), std::strlen(routine));
  std::fprintf(stderr, "kernelyard: %sdid nothing: %s\n", routine, fault.why);
}

/// Needs no memory, thread or plugin. Sums in double, as a long sum in float would stall.
template <class T>
[[gnu::noinline]] void multiply_plainly(const Product<T>& p) {
  constexpr std::int64_t kStrip = 32;  // rows of A, whose cache lines serve several steps of k
  const int depth = p.reads_factors() ? p.k : 0;
  for (std::int64_t top = 0; top < p.m; top += kStrip) {
    const std::int64_t rows = std::min(kStrip, p.m - top);
    for (std::int64_t col = 0; col < p.n; ++col) {
      std::array<double, kStrip> sums{};
      for (int step = 0; step < depth; ++step) {
        const double b = p.b.at(step, col);
        for (int i = 0; i < rows; ++i) sums[i] += p.a.at(top + i, step) * b;
      }
      T* const c = p.c + top + col * p.ldc;
      for (int i = 0; i < rows; ++i) {
        const double kept = p.beta == 0 ? 0 : double{p.beta} * c[i];
        c[i] = static_cast<T>(depth == 0 ? kept : p.alpha * sums[i] + kept);
      }
    }
  }
}

/// Set once kernelyard has refused its variables. Each further try would cost more than a small
/// product.
std::atomic<bool> misconfigured;

[[gnu::cold]] void note_failure(ky_status status) {
  static std::atomic_flag said;
  if (!said.test_and_set()) {
    std::fprintf(stderr, "kernelyard: BLAS products fall back on a slow loop: %s\n",
                 ky_last_error());
  }
  if (status == KY_ERROR_VALUE) misconfigured = true;  // the arguments have been checked
}

template <class T>
void multiply(const Product<T>& p, bool swapped = false) {
  if (const Fault fault = first_fault(p, swapped); fault.why != nullptr) {
    return report(kRoutine<T>, fault);
  }
  if (!p.changes_c()) return;
  if (misconfigured.load(std::memory_order_relaxed)) return multiply_plainly(p);

  // Read as row-major, the same memory holds C' = B' A'.
  const auto call = [&](auto gemm) {
    return gemm(nullptr, p.b.trans, p.a.trans, p.n, p.m, p.k, p.alpha, p.b.data, p.b.ld, p.a.data,
                p.a.ld, p.beta, p.c, p.ldc);
  };
  ky_status status = KY_OK;
  if constexpr (std::is_same_v<T, float>) {
    status = call(ky_sgemm);
  } else {
    status = call(ky_dgemm);
  }
  if (status == KY_OK) return;
  // BLAS has no status to return. A call that failed wrote nothing, so beta still finds the old C.
  note_failure(status);
  multiply_plainly(p);
}

template <class T>
void multiply(int layout, const Product<T>& p) {
  if (layout == kColumnMajor) return multiply(p);
  if (layout != kRowMajor) return report(kRoutine<T>, {0, "the layout is unknown"});
  multiply<T>({p.n, p.m, p.k, p.alpha, p.b, p.a, p.beta, p.c, p.ldc}, true);
}

}  // namespace

extern "C" {

KY_API void sgemm_(const char* transa, const char* transb, const int* m, const int* n, const int* k,
                   const float* alpha, const float* a, const int* lda, const float* b,
                   const int* ldb, const float* beta, float* c, const int* ldc) {
  const Operand<float> left{from_letter(*transa), a, *lda}, right{from_letter(*transb), b, *ldb};
  multiply<float>({*m, *n, *k, *alpha, left, right, *beta, c, *ldc});
}

KY_API void dgemm_(const char* transa, const char* transb, const int* m, const int* n, const int* k,
                   const double* alpha, const double* a, const int* lda, const double* b,
                   const int* ldb, const double* beta, double* c, const int* ldc) {
  const Operand<double> left{from_letter(*transa), a, *lda}, right{from_letter(*transb), b, *ldb};
  multiply<double>({*m, *n, *k, *alpha, left, right, *beta, c, *ldc});
}

KY_API void cblas_sgemm(int layout, int transa, int transb, int m, int n, int k, float alpha,
                        const float* a, int lda, const float* b, int ldb, float beta, float* c,
                        int ldc) {
  const Operand<float> left{from_cblas(transa), a, lda}, right{from_cblas(transb), b, ldb};
  multiply<float>(layout, {m, n, k, alpha, left, right, beta, c, ldc});
}

KY_API void cblas_dgemm(int layout, int transa, int transb, int m, int n, int k, double alpha,
                        const double* a, int lda, const double* b, int ldb, double beta, double* c,
                        int ldc) {
  const Operand<double> left{from_cblas(transa), a, lda}, right{from_cblas(transb), b, ldb};
  multiply<double>(layout, {m, n, k, alpha, left, right, beta, c, ldc});
}
}
