// Many threads or processes at once, some of which fork or die.
#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <latch>
#include <optional>
#include <thread>

#include "stress/problem.hpp"
#include "stress/scenarios.hpp"
#include "support/report.hpp"

namespace ky::test {
namespace {

/// How many more files may be written whole, or -1.
std::atomic<int> files_before_death{-1};

Problem listed(int number) { return Problem::numbered(number, 8); }

}  // namespace

void first_calls(int threads) {
  constexpr int kMostProblems = 64;
  std::latch started(threads), ready(threads);
  std::vector<std::optional<Problem>> made(kMostProblems);
  std::vector<std::jthread> callers(threads);
  for (int caller = 0; caller < threads; ++caller) {
    callers[caller] = std::jthread([&, caller] {
      started.arrive_and_wait();
      const int count = std::min<int>(2 * operations_in(nullptr).size() + 1, kMostProblems);
      for (int i = caller; i < count; i += threads) {
        made[i] = i == 0 ? Problem::product() : listed(i);
      }
      ready.arrive_and_wait();
      for (int i = 0; i < count * std::ssize(kWays); ++i) {
        Problem(*made[(caller + i) % count]).solve(nullptr, kWays[(caller + i / count) % 3]);
      }
      Problem(*made[0]).solve(nullptr, Way::one_liner);
      if (caller % 16 == 0) report_of(nullptr);
    });
  }
}

void turns(int threads) {
  std::vector<Problem> first{Problem::product("200x6x6x6"),  // for a generated kernel
                             Problem::product("64x64x64"),
                             Problem::product("2x96x128 --format int4"),
                             Problem::product("12x48x64 --format int8 --bias"),
                             {"scatter", "900x40 --width 32"}};
  for (Problem& problem : first) problem.solve(nullptr, Way::direct);
  const auto has_had_turns = [](const Json& choice) {
    return choice.at("source") == "measured" ||
           choice.value("timed_on", "") == "the program's own calls";
  };
  const auto is_done = [&] {
    return std::ranges::all_of(Json::parse(report_of(nullptr)).at("choices"), has_had_turns);
  };
  for (std::size_t each = 1; !is_done(); each *= 2) {
    std::latch started(threads);
    std::vector<std::jthread> callers(threads);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&, own = first]() mutable {
        started.arrive_and_wait();
        for (std::size_t call = 0; call < each * own.size(); ++call) {
          Problem& problem = own[call / each];
          require_ok(problem.run(nullptr, Way::direct));
          require(problem.has_the_bits_of(first[call / each]), "the bits never change",
                  problem.name().c_str());
        }
      });
    }
  }
}

void forks(int count) {
  std::atomic<bool> done = false;
  const auto tune_anew = [&](int number) {
    Problem large = Problem::product();
    const ky_options options{.size = sizeof options, .tune = KY_TUNE_FORCE};
    for (; !done; ++number) {
      ky_context* context = nullptr;
      require_ok(ky_context_derive(nullptr, &options, &context));
      listed(number).solve(context, Way::direct);
      ky_context_destroy(context);
      large.solve(nullptr, Way::direct);
    }
  };
  const std::jthread one(tune_anew, 0), other(tune_anew, 100);
  for (int i = 0; i < count; ++i) {
    usleep(i % 8 * 150);  // the first forks fall into the parent's very first call
    const pid_t child = fork();
    if (child == 0) {
      listed(i).solve(nullptr, Way::direct);
      Problem::product("64x64x64").solve(nullptr, Way::one_liner);
      std::_Exit(0);
    }
    int status = -1;
    require(waitpid(child, &status, 0) == child && status == 0, "the child succeeds");
  }
  done = true;
}

void tune(int first, int count) {
  for (int number = first; number - first < count; ++number) {
    // Small sizes soon repeat, and another thread limit makes new classes of them.
    require_ok(ky_set_threads(nullptr, 1 + number / 512));
    listed(number).solve(nullptr, Way::prepared);
  }
}

void die_in_write(int first) {
  files_before_death = 1;
  tune(first, INT_MAX);
}

void die_in_race(int first) {
  tune(first, 1);
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const std::string lock_file =
      std::string(std::getenv("KERNELYARD_CACHE_DIR")) + "/tuning-" + host.data() + ".lock";
  const int file = open(lock_file.c_str(), O_RDWR);
  require(file >= 0, "the turn to tune is a lock on this file", lock_file.c_str());
  std::thread([file] {
    for (;; usleep(200)) {
      struct flock holder {};
      holder.l_type = F_WRLCK;
      // Unlike F_GETLK, this also sees the process's own lock.
      require(fcntl(file, F_OFD_GETLK, &holder) == 0, "the lock can be asked about");
      if (holder.l_type != F_UNLCK && holder.l_pid == getpid()) raise(SIGKILL);
    }
  }).detach();
  tune(first + 1, INT_MAX);
}

}  // namespace ky::test

/// Stands in front of the C library's.
[[gnu::visibility("default")]] ssize_t write(int file, const void* bytes, size_t count) {
  auto& files = ky::test::files_before_death;
  const bool is_entry = count > 0 && files >= 0 && *static_cast<const char*>(bytes) == '{';
  if (!is_entry || files-- > 0) return syscall(SYS_write, file, bytes, count);
  syscall(SYS_write, file, bytes, count / 2);
  return raise(SIGKILL);
}
