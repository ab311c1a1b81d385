// State that all backends of a site share.
#pragma once

#include "pg/base/postgres.hpp"

extern "C" {
#include "storage/lwlock.h"
#include "storage/proc.h"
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
  SharedArea(const char* name, size_t size, void (*construct)(void*), bool per_backend = false) noexcept;
  ~SharedArea() = default;
  [[nodiscard]] void* address() const { return address_; }

 private:
  static void request_all();
  static void attach_all();
  [[nodiscard]] size_t copies() const { return per_backend_ ? MaxBackends : 1; }

  const char* name_;
  size_t size_;
  void (*construct_)(void*);
  bool per_backend_;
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

// A T for each backend or background worker, which passes to the next process in its place as it was left.
template <class T>
class PerBackend : public SharedArea {
 public:
  explicit PerBackend(const char* name) noexcept
      : SharedArea(
            name, sizeof(T), [](void* place) { new (place) T{}; }, true) {}

  // Null for an auxiliary process or a prepared transaction.
  [[nodiscard]] T* of(const PGPROC& process) const {
    const ptrdiff_t position = &process - ProcGlobal->allProcs;
    return position < MaxBackends ? static_cast<T*>(address()) + position : nullptr;
  }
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
