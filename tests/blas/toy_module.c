/* A module with a BLAS of its own, as Python's have. Each case says whether it got the right
 * result. The factors hold small whole numbers, so every order of summing gives the same bits. */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

void dgemm_(const char*, const char*, const INT*, const INT*, const INT*, const double*,
            const double*, const INT*, const double*, const INT*, const double*, double*,
            const INT*);
__attribute__((weak)) void dgemm_batch_(const char*, const char*, const INT*, const INT*,
                                        const INT*, const double*, const double**, const INT*,
                                        const double**, const INT*, const double*, double**,
                                        const INT*, const INT*, const INT*);
__attribute__((weak)) void dgemm_batch_strided_(const char*, const char*, const INT*, const INT*,
                                                const INT*, const double*, const double*,
                                                const INT*, const INT*, const double*, const INT*,
                                                const INT*, const double*, double*, const INT*,
                                                const INT*, const INT*);

enum { kSide = 24, kSquare = kSide * kSide, kItems = 5, kCallers = 64 };
static const double kAlpha[] = {2, -1}, kBeta[] = {3, 0};
static double a[kItems][kSquare], b[kItems][kSquare], c[kItems][kSquare], old[kItems][kSquare];

static void fill(void) {
  unsigned seed = 1;
  for (int item = 0; item < kItems; ++item) {
    for (int i = 0; i < kSquare; ++i) {
      a[item][i] = rand_r(&seed) % 9;
      b[item][i] = rand_r(&seed) % 9;
      c[item][i] = old[item][i] = rand_r(&seed) % 9;
    }
  }
}

/* Whether c[item] is the product of two others' first `depth` columns and rows. */
static int is_right(int item, int left, int right, int depth, int group) {
  for (int i = 0; i < kSquare; ++i) {
    double sum = 0;
    for (int p = 0; p < depth; ++p) {
      sum += a[left][i % kSide + p * kSide] * b[right][p + i / kSide * kSide];
    }
    if (c[item][i] != kAlpha[group] * sum + kBeta[group] * old[item][i]) return 0;
  }
  return 1;
}

/* Read as 64 bits, a 32-bit size would take in its neighbour. */
EXPORT int square(void) {
  const INT side[] = {kSide, 7};
  fill();
  dgemm_("N", "N", side, side, side, kAlpha, a[0], side, b[0], side, kBeta, c[0], side);
  return is_right(0, 0, 0, kSide, 0);
}

/* Read as 32 bits, this leading dimension would be 2. */
EXPORT int far_apart(void) {
  const INT one = 1, two = 2, far = (INT)((INT64_C(1) << 32) + 2);
  double* const row = mmap(NULL, (far + 1) * sizeof(double), PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (row == MAP_FAILED) return -1;
  const double column[] = {1, 10};
  double result = 0;
  row[0] = 3;
  row[far] = 4;
  dgemm_("N", "N", &one, &one, &two, kAlpha, row, &far, column, &two, kBeta, &result, &one);
  return result == 86;
}

/* The first group is evenly spaced, and the second is not. */
EXPORT int grouped(void) {
  const INT sides[] = {kSide, kSide}, depths[] = {kSide, 9}, groups = 2, sizes[] = {2, 3};
  const double* left[] = {a[0], a[1], a[4], a[2], a[3]};
  const double* right[] = {b[0], b[0], b[2], b[3], b[4]};
  double* results[] = {c[0], c[1], c[2], c[3], c[4]};
  fill();
  dgemm_batch_("NN", "NN", sides, sides, depths, kAlpha, left, sides, right, sides, kBeta, results,
               sides, &groups, sizes);
  return is_right(0, 0, 0, kSide, 0) && is_right(1, 1, 0, kSide, 0) && is_right(2, 4, 2, 9, 1) &&
         is_right(3, 2, 3, 9, 1) && is_right(4, 3, 4, 9, 1);
}

EXPORT int strided(void) {
  const INT side = kSide, stride = kSquare, shared = 0, count = kItems - 1;
  fill();
  dgemm_batch_strided_("N", "N", &side, &side, &side, kAlpha, a[0], &side, &stride, b[1], &side,
                       &shared, kBeta, c[0], &side, &stride, &count);
  int right = c[count][0] == old[count][0];
  for (int item = 0; item < count; ++item) right = right && is_right(item, item, 1, kSide, 0);
  return right;
}

/* Multiplies corners of every size, and returns `mark` if one is wrong. */
static void* multiply_corners(void* mark) {
  const INT lead = kSide;
  double result[kSquare];
  for (INT side = 1; side <= kSide; ++side) {
    dgemm_("N", "N", &side, &side, &side, &kAlpha[1], a[0], &lead, b[0], &lead, &kBeta[1], result,
           &side);
    for (INT i = 0; i < side * side; ++i) {
      double sum = 0;
      for (INT p = 0; p < side; ++p) sum += a[0][i % side + p * lead] * b[0][p + i / side * lead];
      if (result[i] != kAlpha[1] * sum) return mark;
    }
  }
  return NULL;
}

/* Many threads make the process's first calls at once. Then a forked child makes its own. */
EXPORT int crowd(void) {
  pthread_t callers[kCallers];
  int right = 1, status = 1;
  fill();
  for (int i = 0; i < kCallers; ++i) {
    if (pthread_create(&callers[i], NULL, multiply_corners, callers) != 0) abort();
  }
  for (int i = 0; i < kCallers; ++i) {
    void* mark = NULL;
    right = pthread_join(callers[i], &mark) == 0 && mark == NULL && right;
  }
  const pid_t child = fork();
  if (child == 0) _exit(multiply_corners(callers) != NULL);
  return waitpid(child, &status, 0) == child && status == 0 && right;
}
