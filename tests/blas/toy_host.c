/* usage: toy_host [MODULE CASE]...
 * Loads each module privately, and prints its case's verdict and the calls that its BLAS has had.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  unsetenv("LD_PRELOAD"); /* A sanitizer's symbolizer can't load a sanitized library. */
  for (int i = 1; i + 1 < argc; i += 2) {
    void* const module = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
    if (module == NULL) return puts(dlerror());
    int (*const run)(void) = (int (*)(void))dlsym(module, argv[i + 1]);
    int (*const calls)(void) = (int (*)(void))dlsym(module, "toy_calls");
    const int verdict = run();
    printf("%s %d\n", verdict == 1 ? "right" : verdict == 0 ? "wrong" : "no room", calls());
  }
  if (dlsym(dlopen(NULL, RTLD_NOW), "dgemm_") != NULL) puts("dlsym sees a global BLAS");
  return 0;
}
