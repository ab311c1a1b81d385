#include "pg/base/shared_memory.hpp"

extern "C" {
#include "storage/ipc.h"
#include "storage/shmem.h"
}

namespace spindle::pg {
namespace {

SharedArea* first_area = nullptr;
shmem_request_hook_type next_request = nullptr;
shmem_startup_hook_type next_startup = nullptr;

}  // namespace

SharedArea::SharedArea(const char* name, size_t size, void (*construct)(void*), bool per_backend) noexcept
    : name_(name),
      size_(size),
      construct_(construct),
      per_backend_(per_backend),
      next_(std::exchange(first_area, this)) {}

void SharedArea::install_all() {
  next_request = std::exchange(shmem_request_hook, request_all);
  next_startup = std::exchange(shmem_startup_hook, attach_all);
}

void SharedArea::request_all() {
  if (next_request != nullptr) next_request();
  for (const SharedArea* area = first_area; area != nullptr; area = area->next_) {
    RequestAddinShmemSpace(area->size_ * area->copies());
    RequestNamedLWLockTranche(area->name_, 1);
  }
}

void SharedArea::attach_all() {
  if (next_startup != nullptr) next_startup();
  for (SharedArea* area = first_area; area != nullptr; area = area->next_) {
    bool found = false;
    area->address_ = ShmemInitStruct(area->name_, area->size_ * area->copies(), &found);
    area->lock_ = &GetNamedLWLockTranche(area->name_)->lock;
    for (size_t copy = 0; !found && copy < area->copies(); ++copy) {
      area->construct_(static_cast<char*>(area->address_) + copy * area->size_);
    }
  }
}

}  // namespace spindle::pg
