#include "runtime/thread_setting.hpp"

#include "runtime/fork.hpp"

namespace ky::core {

ThreadSetting::ThreadSetting(int own, const ThreadSetting* parent, ThreadLimit otherwise)
    : own_(own), inherited_(otherwise), parent_(parent) {
  const auto lock = lock_state();
  if (parent_ != nullptr) place_ = parent_->children_.insert(parent_->children_.end(), this);
  refresh();
}

// A limit of its own can't change any more, so the children then have nobody left to follow.
ThreadSetting::~ThreadSetting() {
  const auto lock = lock_state();
  if (parent_ != nullptr) parent_->children_.erase(place_);
  const ThreadSetting* heir = own_ == 0 ? parent_ : nullptr;
  for (ThreadSetting* child : children_) child->parent_ = heir;
  if (heir != nullptr) heir->children_.splice(heir->children_.end(), children_);
}

void ThreadSetting::set(int own) {
  const auto lock = lock_state();
  own_ = own;
  for (ThreadSetting* each = this; each != nullptr; each = each->next_below(*this)) each->refresh();
}

void ThreadSetting::refresh() {
  if (parent_ != nullptr) inherited_ = parent_->limit();
  count_ = own_ != 0 ? own_ : inherited_.count;
  limited_by_ = own_ != 0 ? "option" : inherited_.limited_by;
}

ThreadSetting* ThreadSetting::next_below(const ThreadSetting& root) const {
  if (!children_.empty()) return children_.front();
  for (const ThreadSetting* each = this; each != &root; each = each->parent_) {
    const auto sibling = std::next(each->place_);
    if (sibling != each->parent_->children_.end()) return *sibling;
  }
  return nullptr;
}

}  // namespace ky::core
