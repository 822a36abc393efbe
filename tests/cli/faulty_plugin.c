/* A plugin that passes verification and is still wrong: its GEMM drops the last term of each sum,
 * but only for a depth of 777. */
#include <kernelyard/plugin.h>
#include <stdlib.h>

static const char* declines(const ky_call* call) {
  if (getenv("KY_TEST_DECLINE") != NULL) return "was told to decline";
  const ky_gemm_problem* p = call->problem;
  const int plain = p->bias_type == 0 && p->activation == KY_ACTIVATION_NONE;
  return plain ? NULL : "has no bias or activation";
}

/* Operands may have any alignment. */
typedef float __attribute__((aligned(1))) element;

static ky_status run(const ky_call* call, void* const* operands) {
  const ky_gemm_problem* p = call->problem;
  const int64_t depth = p->k == 777 ? p->k - 1 : p->k;
  for (int64_t at = 0; at < p->batch * p->m * p->n; ++at) {
    const int64_t h = at / (p->m * p->n), i = at / p->n % p->m, j = at % p->n;
    const element* a = (const element*)operands[KY_GEMM_A] + h * p->a.batch + i * p->a.row;
    const element* b = (const element*)operands[KY_GEMM_B] + h * p->b.batch + j * p->b.col;
    element* c = (element*)operands[KY_GEMM_C] + h * p->c.batch + i * p->c.row + j * p->c.col;
    double sum = 0;
    for (int64_t d = 0; d < depth; ++d) sum += (double)a[d * p->a.col] * b[d * p->b.row];
    *c = (float)(p->alpha * sum + (p->beta == 0 ? 0 : p->beta * *c));
  }
  return KY_OK;
}

KY_MANIFEST(manifest, "faulty", "");
static const ky_kernel gemm = {.size = sizeof gemm,
                               .name = "gemm_f32",
                               .op = "gemm",
                               .type = KY_F32,
                               .declines = declines,
                               .run = run};
static const ky_kernel* const kernels[] = {&gemm};
static const ky_plugin plugin = {sizeof plugin, &manifest, kernels, 1, NULL};

const ky_plugin* ky_plugin_entry(void) { return &plugin; }
