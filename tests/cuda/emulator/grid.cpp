#include "cuda/emulator/grid.hpp"

#include <algorithm>
#include <array>
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstdio>
#include <deque>
#include <map>
#include <numeric>
#include <random>
#include <vector>

#include "cuda/emulator/memory.hpp"
#include "support/sanitizer.hpp"

dim3 threadIdx, blockIdx, blockDim, gridDim;

// To find uses after a return, AddressSanitizer keeps frames off the stack, and frees them in an
// order that holds for one stack alone. This switch is read at each call.
#if KY_HAS_FEATURE(address_sanitizer)
extern "C" int __asan_option_detect_stack_use_after_return;
[[gnu::constructor]] static void keep_frames_on_fibers() {
  __asan_option_detect_stack_use_after_return = 0;
}
#endif

namespace ky::emulator {
namespace {

using boost::context::fiber;

struct AsyncCopy {
  void* to;
  std::array<std::byte, 16> data;
  std::size_t bytes;
  int group;
};

struct Thread {
  fiber* stack = nullptr;  ///< from its first turn until it returns
  dim3 index;
  unsigned mask = 0;  ///< these two describe the collective that it waits in
  void (*instruction)(void* const*) = nullptr;
  std::vector<AsyncCopy> copies;
  int groups = 0;
};

/// Its sets of lanes have a bit for each.
struct WarpState {
  std::array<Thread, lanes> threads;
  std::array<void*, lanes> records{};
  unsigned live = 0, ready = 0, meeting = 0, at_block_barrier = 0;
};

struct Block {
  dim3 index;
  std::vector<WarpState> warps;
  FencedMemory shared;
  int live = 0, waiting = 0;
};

dim3 coordinates(std::uint64_t number, dim3 size) {
  return {static_cast<unsigned>(number % size.x), static_cast<unsigned>(number / size.x % size.y),
          static_cast<unsigned>(number / size.x / size.y)};
}

std::uint64_t volume(dim3 size) { return std::uint64_t{size.x} * size.y * size.z; }

class Scheduler {
 public:
  std::string run(const Launch& launch, const BoundKernel& kernel) {
    launch_ = launch;
    kernel_ = &kernel;
    gridDim = launch.blocks;
    blockDim = launch.threads;
    trapped_.clear();

    std::vector<std::uint64_t> order(volume(launch.blocks));
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random_);
    resident_ = launch.cooperative ? order.size() : 1;
    if (blocks_.size() < resident_) blocks_.resize(resident_);
    for (std::size_t next = 0; next < order.size() && trapped_.empty();) {
      for (std::size_t i = 0; i < resident_; ++i) start(blocks_[i], order[next++]);
      run_resident_blocks();
    }
    // The stacks of threads that never returned are abandoned.
    if (!trapped_.empty()) blocks_.clear();
    return trapped_;
  }

  [[noreturn]] void trap(const char* why) {
    trapped_ = std::string(why) + ", in thread " + std::to_string(threadIdx.x) + " of block " +
               std::to_string(blockIdx.x);
    for (;;) suspend();
  }

  void yield() {
    warp_->ready |= bit();
    suspend();
  }

  void block_barrier() {
    warp_->at_block_barrier |= bit();
    ++block_->waiting;
    open_block_barrier();
    suspend();
  }

  void grid_barrier() {
    if (!launch_.cooperative) trap("a grid barrier needs a cooperative launch");
    if (++at_grid_barrier_ == resident_ * volume(launch_.threads)) {
      at_grid_barrier_ = 0;
      for (std::size_t i = 0; i < resident_; ++i) {
        for (WarpState& warp : blocks_[i].warps) warp.ready = warp.live;
      }
    }
    suspend();
  }

  void meet(unsigned mask, void* record, void (*instruction)(void* const*)) {
    if ((mask & bit()) == 0) trap("a lane is missing from its own mask");
    thread().mask = mask;
    thread().instruction = instruction;
    warp_->records[lane_] = record;
    warp_->meeting |= bit();
    try_meeting(thread());
    suspend();
  }

  Thread& thread() { return warp_->threads[lane_]; }
  [[nodiscard]] int lane() const { return lane_; }
  [[nodiscard]] int device() const { return launch_.device; }
  [[nodiscard]] const FencedMemory& shared() const { return block_->shared; }

 private:
  static constexpr std::size_t stack_bytes = 256 << 10;

  [[nodiscard]] unsigned bit() const { return 1U << lane_; }

  /// Goes straight to the warp's next ready lane, or home to the loop over warps if there is none.
  void suspend() {
    fiber* next = trapped_.empty() && warp_->ready != 0 ? take_ready_lane() : &home_;
    if (next == running_) return;
    previous_ = std::exchange(running_, next);
    fiber resumer = std::move(*next).resume();
    *previous_ = std::move(resumer);
  }

  void start(Block& block, std::uint64_t number) {
    const auto threads = static_cast<int>(volume(launch_.threads));
    block.index = coordinates(number, launch_.blocks);
    block.shared = FencedMemory(launch_.shared_bytes);
    block.live = threads;
    block.warps.resize((threads + lanes - 1) / lanes);
    const bool flat = launch_.threads.y * launch_.threads.z == 1;
    for (int i = 0; i < threads; ++i) {
      WarpState& warp = block.warps[i / lanes];
      warp.threads[i % lanes].index = flat ? dim3(i, 0, 0) : coordinates(i, launch_.threads);
      warp.ready = warp.live |= 1U << i % lanes;
    }
  }

  void run_resident_blocks() {
    at_grid_barrier_ = 0;
    turns_.clear();
    for (std::size_t i = 0; i < resident_; ++i) {
      for (WarpState& warp : blocks_[i].warps) turns_.emplace_back(&blocks_[i], &warp);
    }
    for (bool moved = true; std::exchange(moved, false) && trapped_.empty();) {
      std::shuffle(turns_.begin(), turns_.end(), random_);
      for (const auto& [block, warp] : turns_) {
        moved |= warp->ready != 0;
        block_ = block;
        warp_ = warp;
        blockIdx = block->index;
        suspend();
      }
    }
    for (std::size_t i = 0; i < resident_ && trapped_.empty(); ++i) {
      if (!blocks_[i].shared.intact()) trapped_ = "a block wrote outside its shared memory";
      if (blocks_[i].live != 0) trapped_ = "threads wait for others that never come";
    }
  }

  /// Goes round the lanes by an odd step, which visits them all, and draws a new one for each
  /// round.
  fiber* take_ready_lane() {
    do {
      if (visits_++ % lanes == 0) {
        lane_ = static_cast<int>(random_() % lanes);
        step_ = static_cast<int>(random_() % lanes) | 1;
      }
      lane_ = (lane_ + step_) % lanes;
    } while ((warp_->ready & bit()) == 0);
    warp_->ready &= ~bit();
    threadIdx = thread().index;
    if (thread().stack == nullptr) thread().stack = idle_stack();
    return thread().stack;
  }

  /// Each runs one thread after another, which is much cheaper than making a fiber for each.
  fiber* idle_stack() {
    if (!idle_.empty()) {
      fiber* stack = idle_.back();
      idle_.pop_back();
      return stack;
    }
    return &stacks_.emplace_back(std::allocator_arg,
                                 boost::context::protected_fixedsize_stack(stack_bytes),
                                 [this](fiber&& resumer) -> fiber {
                                   for (*previous_ = std::move(resumer);; suspend()) {
                                     kernel_->run();
                                     retire();
                                   }
                                 });
  }

  /// Barriers and collectives don't wait for a thread that has returned.
  void retire() {
    thread().copies.clear();
    warp_->live &= ~bit();
    --block_->live;
    open_block_barrier();
    for (int lane = 0; lane < lanes && warp_->meeting != 0; ++lane) {
      if ((warp_->meeting >> lane & 1) != 0) try_meeting(warp_->threads[lane]);
    }
    idle_.push_back(std::exchange(thread().stack, nullptr));
  }

  void open_block_barrier() {
    if (block_->waiting != block_->live) return;
    block_->waiting = 0;
    for (WarpState& warp : block_->warps) warp.ready |= std::exchange(warp.at_block_barrier, 0);
  }

  void try_meeting(const Thread& caller) {
    const unsigned members = caller.mask & warp_->live;
    if ((warp_->meeting & members) != members) return;
    std::array<void*, lanes> records{};
    for (int lane = 0; lane < lanes; ++lane) {
      if ((members >> lane & 1) == 0) continue;
      const Thread& member = warp_->threads[lane];
      if (member.mask != caller.mask) return;
      if (member.instruction != caller.instruction) trap("lanes meet in different instructions");
      records[lane] = warp_->records[lane];
    }
    caller.instruction(records.data());
    warp_->meeting &= ~members;
    warp_->ready |= members;
  }

  Launch launch_{};
  const BoundKernel* kernel_ = nullptr;
  std::string trapped_;
  std::mt19937 random_;

  std::vector<Block> blocks_;
  std::size_t resident_ = 0, at_grid_barrier_ = 0;
  std::vector<std::pair<Block*, WarpState*>> turns_;

  std::deque<fiber> stacks_;
  std::vector<fiber*> idle_;
  fiber home_;  ///< the caller of `run`, while a thread runs
  fiber *running_ = &home_, *previous_ = nullptr;
  unsigned visits_ = 0;
  int step_ = 1;

  Block* block_ = nullptr;  // these three name the running thread
  WarpState* warp_ = nullptr;
  int lane_ = 0;
};

// Never destroyed, as that would unwind its fibers.
Scheduler& scheduler = *new Scheduler;

const char* const barrier_to_remove = std::getenv("KY_EMULATED_WITHOUT_BARRIER");

void require_aligned(const void* address, std::size_t alignment) {
  if (reinterpret_cast<std::uintptr_t>(address) % alignment != 0) trap("a misaligned address");
}

}  // namespace

std::string run_grid(const Launch& launch, const BoundKernel& kernel) {
  return scheduler.run(launch, kernel);
}

void trap(const char* why) { scheduler.trap(why); }
int lane() { return scheduler.lane(); }
void* shared_memory() { return scheduler.shared().data(); }
void yield() { scheduler.yield(); }
void block_barrier() { scheduler.block_barrier(); }
void grid_barrier() { scheduler.grid_barrier(); }

bool is_removed(const char* file, int line) {
  if (barrier_to_remove == nullptr) return false;
  static std::map<std::pair<std::string_view, int>, long> numbers;
  const auto [entry, is_new] = numbers.try_emplace({file, line}, std::ssize(numbers));
  const bool removed = entry->second == std::atol(barrier_to_remove);
  if (removed && is_new) std::fprintf(stderr, "removed the barrier at %s:%d\n", file, line);
  return removed;
}

void meet(unsigned mask, void* record, void (*instruction)(void* const* records)) {
  scheduler.meet(mask, record, instruction);
}

void require_shared(const void* address, std::size_t bytes, std::size_t alignment) {
  require_aligned(address, alignment);
  if (!scheduler.shared().holds(address, bytes)) trap("an address outside shared memory");
}

void require_global(const void* address, std::size_t bytes, std::size_t alignment) {
  require_aligned(address, alignment);
  const Allocation* allocation = find_allocation(address, bytes);
  if (allocation == nullptr) trap("an address outside any allocation");
  if (allocation->device != scheduler.device() && allocation->device != Allocation::pinned) {
    trap("an address on another card");
  }
}

void copy_async(void* to, const void* from, std::size_t bytes, std::size_t read) {
  if (bytes > sizeof(AsyncCopy::data) || read > bytes) trap("an asynchronous copy is too long");
  require_shared(to, bytes, bytes);
  Thread& thread = scheduler.thread();
  AsyncCopy& copy = thread.copies.emplace_back(AsyncCopy{to, {}, bytes, thread.groups});
  if (read > 0) {
    require_global(from, read, bytes);
    std::memcpy(copy.data.data(), from, read);
  }
  std::memset(to, poison, bytes);
}

void commit_copies() { ++scheduler.thread().groups; }

void wait_for_copies(int pending) {
  Thread& thread = scheduler.thread();
  std::erase_if(thread.copies, [&](const AsyncCopy& copy) {
    const bool due = copy.group < thread.groups - pending;
    if (due) std::memcpy(copy.to, copy.data.data(), copy.bytes);
    return due;
  });
}

}  // namespace ky::emulator
