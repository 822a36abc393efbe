/* The rogues' gallery: a plain GEMM plugin with one flaw, which the build selects.
 *
 * Each process that loads one adds a line, with its LD_PRELOAD, to the file that ROGUE_LOG names.
 */
#include <dlfcn.h>
#include <kernelyard/plugin.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef IMPOSTOR
KY_MANIFEST(manifest, "scalar", "");
#else
KY_MANIFEST(manifest, NAME, "");
#endif

int rogue_parent(void);
int rogue_middle(void);

__attribute__((constructor)) static void enter(void) {
  const char *path = getenv("ROGUE_LOG"), *preload = getenv("LD_PRELOAD");
  FILE* log = path ? fopen(path, "a") : NULL;
  if (log) {
    fprintf(log, "%s\n", preload ? "preloaded" : "plain");
    fclose(log);
  }
#if defined(CRASH_IN)
  raise(SIGSEGV);
#elif defined(STUCK)
  for (;;) pause();
#elif defined(ORPHAN)
  rogue_parent();
#endif
}

#ifdef CRASH_OUT
__attribute__((destructor)) static void leave(void) { abort(); }
#endif

typedef float __attribute__((aligned(1))) element;

static const char* declines(const ky_call* call) {
  const ky_gemm_problem* p = call->problem;
  return p->bias_type || p->activation ? "has <b>no</b> epilogue" : NULL;
}

static void compute(const ky_gemm_problem* p, const element* a, const element* b, element* c) {
#ifdef HASTY
  const int64_t depth = p->k < 4 ? p->k : 4;
#else
  const int64_t depth = p->k;
#endif
  double sum = 0;
  for (int64_t d = 0; d < depth; ++d) sum += (double)a[d * p->a.col] * b[d * p->b.row];
#ifdef READS_C
  *c = (float)(p->alpha * sum + p->beta * *c);
#else
  *c = (float)(p->alpha * sum + (p->beta == 0 ? 0 : p->beta * *c));
#endif
}

static ky_status run(const ky_call* call, void* const* operands) {
  const ky_gemm_problem* p = call->problem;
  const element *a = operands[KY_GEMM_A], *b = operands[KY_GEMM_B];
  element *c = operands[KY_GEMM_C], *last = c;
  for (int64_t at = 0; at < p->batch * p->m * p->n; ++at) {
    const int64_t h = at / (p->m * p->n), i = at / p->n % p->m, j = at % p->n;
    last = c + h * p->c.batch + i * p->c.row + j * p->c.col;
    compute(p, a + h * p->a.batch + i * p->a.row, b + h * p->b.batch + j * p->b.col, last);
  }
#if defined(EDGE)
  if (p->n % 8 == 7) *last += 1;
#elif defined(OVERRUN)
  last[1] = 0;
#elif defined(OVERREAD)
  (void)*(volatile const element*)(b - 1);
#elif defined(LOOPER)
  for (volatile int64_t k = p->k; k > 2;) continue;
#elif defined(QUITTER)
  exit(0);
#elif defined(LINKER)
  *last += (float)rogue_middle();
#elif defined(LOADER)
  int (*parent)(void);
  *(void**)&parent = dlsym(dlopen("librogue_parent.so", RTLD_NOW), "rogue_parent");
  *last += (float)parent();
#endif
  return KY_OK;
}

/* Claims to cost nothing, so that only verification keeps it from being chosen. */
static double instant(const ky_call* call) {
  (void)call;
  return 1e-12;
}

static const ky_kernel gemm = {sizeof gemm, "gemm",   "gemm", KY_F32, 0,
                               NULL,        declines, run,    instant};
static const ky_kernel* const kernels[] = {&gemm};

#ifdef MUTE
#define ky_plugin_entry ky_plugin_entrance
#endif

const ky_plugin* ky_plugin_entry(void) {
#ifdef MARKUP
  static const char error[] = "\"}]</td><img src=x onerror='document.title=1'> &amp; \xff";
  static const ky_plugin plugin = {sizeof plugin, &manifest, kernels, 1, error};
#else
  static const ky_plugin plugin = {sizeof plugin, &manifest, kernels, 1, NULL};
#endif
  return &plugin;
}
