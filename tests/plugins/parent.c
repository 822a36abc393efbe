/* A library that rogues depend on. The build selects how it is flawed, if at all. */
#include <signal.h>

#pragma GCC visibility push(default)
#ifdef MIDDLE
int rogue_parent(void);
int rogue_middle(void) { return rogue_parent(); }
#else
int rogue_parent(void) {
#if defined(CRASHING)
  return raise(SIGSEGV);
#elif defined(WRONG)
  return 1;
#else
  return 0;
#endif
}
#endif
#pragma GCC visibility pop
