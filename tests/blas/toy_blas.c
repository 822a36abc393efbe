/* A slow BLAS under the plain names, whose integers are INT. Each GEMM counts its calls. */
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))

static _Atomic int calls;

EXPORT int toy_calls(void) { return calls; }

#ifdef AS_MKL
EXPORT int MKL_Get_Max_Threads(void) { return 1; }
#endif

#ifndef WITHOUT_DOT
EXPORT double ddot_(const INT* n, const double* x, const INT* incx, const double* y,
                    const INT* incy) {
  double sum = 0;
  for (INT i = 0; i < *n; ++i) sum += x[i * *incx] * y[i * *incy];
  return sum;
}
#endif

#define GEMM(name, T)                                                                       \
  EXPORT void name(const char* transa, const char* transb, const INT* m, const INT* n,      \
                   const INT* k, const T alpha[], const T a[], const INT* lda, const T b[], \
                   const INT* ldb, const T beta[], T c[], const INT* ldc) {                 \
    ++calls;                                                                                \
    for (INT j = 0; j < *n; ++j) {                                                          \
      for (INT i = 0; i < *m; ++i) {                                                        \
        T sum = 0;                                                                          \
        for (INT p = 0; p < *k; ++p) {                                                      \
          sum += a[*transa == 'N' ? i + p * *lda : p + i * *lda] *                          \
                 b[*transb == 'N' ? p + j * *ldb : j + p * *ldb];                           \
        }                                                                                   \
        c[i + j * *ldc] = *alpha * sum + (*beta == 0 ? 0 : *beta * c[i + j * *ldc]);        \
      }                                                                                     \
    }                                                                                       \
  }

GEMM(sgemm_, float)
GEMM(dgemm_, double)
