// State that all backends of a site share.
#pragma once

#include "pg/base/postgres.hpp"

extern "C" {
#include "storage/lwlock.h"
}

namespace spindle::pg {

// Declared at namespace scope, so that it is known when the server sizes shared memory.
class SharedArea {
 public:
  SharedArea(const SharedArea&) = delete;
  SharedArea& operator=(const SharedArea&) = delete;

  // A lock of the area's own.
  [[nodiscard]] LWLock* lock() const { return lock_; }

  static void install_all();

 protected:
  SharedArea(const char* name, size_t size, void (*construct)(void*)) noexcept;
  ~SharedArea() = default;
  [[nodiscard]] void* address() const { return address_; }

 private:
  static void request_all();
  static void attach_all();

  const char* name_;
  size_t size_;
  void (*construct_)(void*);
  SharedArea* next_;
  void* address_ = nullptr;
  LWLock* lock_ = nullptr;
};

// `Shared<Counters> counters{"spindle counters"};`. T holds no pointers to the heap.
template <class T>
class Shared : public SharedArea {
 public:
  explicit Shared(const char* name) noexcept : SharedArea(name, sizeof(T), [](void* place) { new (place) T{}; }) {}
  T* operator->() const { return static_cast<T*>(address()); }
};

class LockHeld {
 public:
  LockHeld(LWLock* lock, LWLockMode mode) : lock_(lock) { LWLockAcquire(lock, mode); }
  LockHeld(const LockHeld&) = delete;
  LockHeld& operator=(const LockHeld&) = delete;
  ~LockHeld() {
    // A raise zeroes the count that releasing decrements.
    if (InterruptHoldoffCount == 0) HOLD_INTERRUPTS();
    LWLockRelease(lock_);
  }

 private:
  LWLock* lock_;
};

}  // namespace spindle::pg
