/* Adds a product to C, first with only as many allocations as its argument says, and then with all
 * that it wants. The status is 0 if C got each exactly once. */
#include <stdlib.h>

#include "stress/scarcity.h"

void cblas_sgemm(int layout, int transa, int transb, int m, int n, int k, float alpha,
                 const float* a, int lda, const float* b, int ldb, float beta, float* c, int ldc);

enum { kSide = 70, kCount = kSide * kSide };
static float ones[kCount], c[kCount];

static void add_product(void) {
  cblas_sgemm(101, 111, 112, kSide, kSide, kSide, 1, ones, kSide, ones, kSide, 2, c, kSide);
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  for (int i = 0; i < kCount; ++i) ones[i] = c[i] = 1;
  fail_allocation(atol(argv[1]), true, false);
  add_product();
  stop_failing();
  add_product();
  for (int i = 0; i < kCount; ++i) {
    if (c[i] != 2 * (2 + kSide) + kSide) return 1;
  }
  return 0;
}
