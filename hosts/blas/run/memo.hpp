// A list of findings that only grows. It takes no lock, so it is safe across a fork, and while
// another thread is inside the dynamic loader.
#pragma once

#include <atomic>
#include <cstdlib>
#include <new>

namespace run {

template <class T>
class Memo {
 public:
  /// The first entry that `matches`, or else the one from `make`, which must match. If two threads
  /// make one at once, both get the same, and the other is told to `discard()` what it owns.
  [[gnu::always_inline]] const T& get(const auto& matches, const auto& make) {
    for (std::atomic<Node*>* link = &first_;;) {
      Node* node = link->load(std::memory_order_acquire);
      if (node == nullptr) node = append(*link, make);
      if (matches(node->value)) return node->value;
      link = &node->next;
    }
  }

  /// The same, but null in place of a new entry.
  [[gnu::always_inline]] const T* find(const auto& matches) const {
    const Node* node = first_.load(std::memory_order_acquire);
    while (node != nullptr && !matches(node->value))
      [[unlikely]] node = node->next.load(std::memory_order_acquire);
    return node != nullptr ? &node->value : nullptr;
  }

  void forget() { first_ = nullptr; }

 private:
  struct Node {
    T value;
    std::atomic<Node*> next{};
  };

  [[gnu::noinline, gnu::cold]] static Node* append(std::atomic<Node*>& link, const auto& make) {
    void* const memory = std::malloc(sizeof(Node));
    if (memory == nullptr) std::abort();  // without a route, the call has nowhere to go
    Node* const node = new (memory) Node{make()};
    Node* earlier = nullptr;
    if (link.compare_exchange_strong(earlier, node)) return node;
    if constexpr (requires { node->value.discard(); }) node->value.discard();
    std::free(memory);
    return earlier;
  }

  std::atomic<Node*> first_{};
};

}  // namespace run
