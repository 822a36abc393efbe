/* Does in user space what binfmt_misc does in the kernel: an aarch64 program is started under qemu.
 *
 * scripts/arm.sh builds this for both architectures, and preloads it into the emulated programs and
 * into the shells and tools between them. It defines QEMU, SYSROOT, and SELF, which is this library
 * as LD_PRELOAD names it. Nothing here allocates, since callers may have forked.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static __typeof__(execvpe)* real_execvpe;
static __typeof__(execve)* real_execve;
static __typeof__(posix_spawn)* real_posix_spawn;

__attribute__((constructor)) static void find_real_functions(void) {
  real_execvpe = dlsym(RTLD_NEXT, "execvpe");
  real_execve = dlsym(RTLD_NEXT, "execve");
  real_posix_spawn = dlsym(RTLD_NEXT, "posix_spawn");
}

static bool is_aarch64_program(const char* path) {
  const int file = access(path, X_OK) == 0 ? open(path, O_RDONLY | O_CLOEXEC) : -1;
  if (file < 0) return false;
  Elf64_Ehdr header;
  const bool whole = read(file, &header, sizeof header) == sizeof header;
  close(file);
  return whole && memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_machine == EM_AARCH64;
}

static size_t length_of(char* const* list) {
  size_t count = 0;
  while (list && list[count]) ++count;
  return count;
}

/* What posix_spawn takes beyond execve. */
struct spawn {
  pid_t* process;
  const posix_spawn_file_actions_t* files;
  const posix_spawnattr_t* attributes;
};

static int start(const char* path, char* const* argv, char* const* envp,
                 const struct spawn* spawn) {
  return spawn ? real_posix_spawn(spawn->process, path, spawn->files, spawn->attributes, argv, envp)
               : real_execve(path, argv, envp);
}

static int start_any(const char* path, char* const* argv, char* const* envp,
                     const struct spawn* spawn) {
  const size_t arguments = length_of(argv), variables = length_of(envp);
  if (arguments == 0 || !is_aarch64_program(path)) return start(path, argv, envp, spawn);

  /* LD_PRELOAD is meant for the program and not for qemu. Whoever set or cleared it left us out. */
  char preload[4 * PATH_MAX] = "LD_PRELOAD=" SELF;
  char* environment[variables + 1];
  size_t kept = 0;
  for (size_t i = 0; i < variables; ++i) {
    if (strncmp(envp[i], "LD_PRELOAD=", strlen("LD_PRELOAD=")) == 0) {
      snprintf(preload, sizeof preload, "%s%s", envp[i], strstr(envp[i], SELF) ? "" : ":" SELF);
    } else {
      environment[kept++] = envp[i];
    }
  }
  environment[kept] = NULL;

  char* const head[] = {QEMU, "-L", SYSROOT, "-0", argv[0], "-E", preload, (char*)path};
  char* command[sizeof head / sizeof *head + arguments];
  memcpy(mempcpy(command, head, sizeof head), argv + 1, arguments * sizeof *argv);
  return start(QEMU, command, environment, spawn);
}

int execve(const char* path, char* const argv[], char* const envp[]) {
  return start_any(path, argv, envp, NULL);
}

int execv(const char* path, char* const argv[]) { return execve(path, argv, environ); }

/* The programs on PATH are the machine's own. */
int execvp(const char* file, char* const argv[]) {
  return strchr(file, '/') ? execv(file, argv) : real_execvpe(file, argv, environ);
}

int posix_spawn(pid_t* process, const char* path, const posix_spawn_file_actions_t* files,
                const posix_spawnattr_t* attributes, char* const argv[], char* const envp[]) {
  /* qemu turns vfork into fork, so the child could not report this. */
  if (access(path, X_OK) != 0) return errno;
  return start_any(path, argv, envp, &(struct spawn){process, files, attributes});
}
