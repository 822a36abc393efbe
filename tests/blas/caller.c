/* A program with no xerbla of its own. It adds 3 * 4 to -2 twice, with the lda given as its
 * argument. */
#include <stdio.h>
#include <stdlib.h>

void cblas_sgemm(int layout, int transa, int transb, int m, int n, int k, float alpha,
                 const float* a, int lda, const float* b, int ldb, float beta, float* c, int ldc);

int main(int argc, char** argv) {
  const float a = 3, b = 4;
  float c = -2;
  for (int i = 0; i < 2; ++i) {
    cblas_sgemm(101, 111, 111, 1, 1, 1, 1, &a, argc > 1 ? atoi(argv[1]) : 1, &b, 1, 1, &c, 1);
  }
  printf("%g\n", c);
  return 0;
}
