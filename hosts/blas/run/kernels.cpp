// The core is loaded only for the first product that we take, and privately. Preloaded, its C++ and
// OpenMP runtimes would displace the program's own, in every process that the command starts.
//
// An idle pool spins, so two that take turns slow each other several times over. Our kernels
// therefore run on OpenBLAS's. Its threads callback would do the converse, but its LU bypasses the
// callback. That would wake the second pool again, whose threads share buffers with the callback's.
#include "kernels.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstring>

#include "tally.hpp"

namespace run {
namespace {

struct Core {
  decltype(&ky_context_derive) derive;
  decltype(&ky_context_destroy) destroy;
  decltype(&ky_gemm) gemm;
  decltype(&ky_last_error) last_error;
};

/// All null if it can't be loaded.
Core load_core() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&load_core), &self);
  const char* const slash = std::strrchr(self.dli_fname, '/');
  const int folder = slash == nullptr ? 0 : static_cast<int>(slash + 1 - self.dli_fname);
  std::array<char, PATH_MAX> path{};
  std::snprintf(path.data(), path.size(), "%.*s%s", folder, self.dli_fname, KY_CORE_FILE);
  void* const library = dlopen(path.data(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    note_failure(dlerror());
    return {};
  }
  return {reinterpret_cast<decltype(Core::derive)>(dlsym(library, "ky_context_derive")),
          reinterpret_cast<decltype(Core::destroy)>(dlsym(library, "ky_context_destroy")),
          reinterpret_cast<decltype(Core::gemm)>(dlsym(library, "ky_gemm")),
          reinterpret_cast<decltype(Core::last_error)>(dlsym(library, "ky_last_error"))};
}

const Core& core() {
  static constinit Memo<Core> loaded;
  return loaded.get([](const Core&) { return true; }, load_core);
}

void run_on_pool(void* launch, int32_t count, void (*task)(void*, int32_t), void* arg) {
  struct Job {
    void (*task)(void*, int32_t);
    void* arg;
    int32_t rank;
  };
  auto* const jobs = static_cast<Job*>(__builtin_alloca(count * sizeof(Job)));
  for (int32_t rank = 0; rank < count; ++rank) jobs[rank] = {task, arg, rank};
  const auto start = [](void* pointer) {
    const Job& job = *static_cast<const Job*>(pointer);
    job.task(job.arg, job.rank);
  };
  reinterpret_cast<Launch>(launch)(count, start, jobs, sizeof(Job));
}

/// A context for one pool, at one of the sizes that the program gives it.
struct Crew {
  Launch launch;
  int threads;          ///< 0 is our own default
  ky_context* context;  ///< null if it could not be made

  void discard() const {
    if (context != nullptr) core().destroy(context);
  }
};

constinit Memo<Crew> crews;

// A child can't use its parent's executors, while OpenBLAS starts its pool there anew.
[[gnu::constructor]] void forget_crews_after_fork() {
  pthread_atfork(nullptr, nullptr, [] { crews.forget(); });
}

Crew make_crew(Launch launch, int threads) {
  Crew crew{launch, threads, nullptr};
  if (core().derive == nullptr) return crew;
  // OpenBLAS's pool never shrinks, so it will always run this many at once.
  const ky_executor pool{sizeof pool, reinterpret_cast<void*>(launch), run_on_pool, threads, 1};
  const bool borrows = launch != nullptr && threads > 1;
  const ky_options options{
      .size = sizeof options, .threads = threads, .executor = borrows ? &pool : nullptr};
  if (core().derive(nullptr, &options, &crew.context) != KY_OK) note_failure(core().last_error());
  if (borrows) tally().shares_pool = true;
  return crew;
}

ky_context* context_for(const OwnBlas& blas) {
  const int threads = blas.openblas_threads == nullptr ? 0 : blas.openblas_threads();
  const auto matches = [&](const Crew& c) {
    return c.launch == blas.launch && c.threads == threads;
  };
  return crews.get(matches, [&] { return make_crew(blas.launch, threads); }).context;
}

/// Describes the transpose, since C' = B' A' has the row-major C that the core prefers.
class Tensor {
 public:
  Tensor(const Product& p, const Matrix& matrix, int64_t rows, int64_t columns)
      : shape_{p.count, columns, rows},
        strides_{matrix.stride, matrix.column_step(), matrix.row_step()} {
    const int first = p.count == 1 ? 1 : 0;
    tensor_ = ky_tensor_of(matrix.data, p.type, 3 - first, &shape_[first], &strides_[first]);
  }
  Tensor(const Tensor&) = delete;
  Tensor& operator=(const Tensor&) = delete;
  ~Tensor() = default;

  [[nodiscard]] const ky_tensor* get() const { return &tensor_; }

 private:
  std::array<int64_t, 3> shape_, strides_;
  ky_tensor tensor_{};
};

bool multiply_whole(ky_context* context, const Product& p) {
  const Tensor a(p, p.a, p.m, p.k), b(p, p.b, p.k, p.n), c(p, p.c, p.m, p.n);
  if (core().gemm(context, c.get(), b.get(), a.get(), p.alpha, p.beta, nullptr) == KY_OK) {
    return true;
  }
  note_failure(core().last_error());
  return false;
}

template <class T>
void add_triangle(const Product& p, const void* square) {
  const auto beta = static_cast<T>(p.beta);
  for (int64_t column = 0; column < p.n; ++column) {
    const T* const from = static_cast<const T*>(square) + column * p.n;
    T* const to = static_cast<T*>(const_cast<void*>(p.c.data)) + column * p.c.ld;
    const int64_t end = p.part == Part::upper ? column + 1 : p.n;
    for (int64_t row = p.part == Part::upper ? 0 : column; row < end; ++row) {
      to[row] = beta == 0 ? from[row] : from[row] + beta * to[row];
    }
  }
}

/// Covers the triangle with panels of columns. They overhang it, so they go to a scratch square.
bool multiply_triangle(ky_context* context, const Product& p) {
  constexpr int64_t kPanel = 96;
  void* const square = std::calloc(p.n, p.n * p.element_bytes());
  bool is_done = square != nullptr;
  if (!is_done) note_failure("out of memory");
  for (int64_t left = 0; left < p.n && is_done; left += kPanel) {
    const int64_t columns = std::min(kPanel, p.n - left);
    const int64_t top = p.part == Part::upper ? 0 : left;
    const int64_t rows = p.part == Part::upper ? left + columns : p.n - left;
    is_done = multiply_whole(
        context, {p.type, rows, columns, p.k, p.alpha, 0, p.moved(p.a, top * p.a.row_step()),
                  p.moved(p.b, left * p.b.column_step()),
                  p.moved({Form::plain, square, p.n}, top + left * p.n)});
  }
  if (is_done) (p.type == KY_F32 ? add_triangle<float> : add_triangle<double>)(p, square);
  std::free(square);
  return is_done;
}

}  // namespace

bool multiply(const Product& product, const OwnBlas& blas) {
  ky_context* const context = context_for(blas);
  if (context == nullptr) return false;
  return product.part == Part::whole ? multiply_whole(context, product)
                                     : multiply_triangle(context, product);
}

}  // namespace run
