#include "pg/base/subtransaction.hpp"

#include "pg/base/error.hpp"

extern "C" {
#include "utils/resowner.h"
}

namespace spindle::pg {

void in_subtransaction(const std::function<void()>& body) {
  MemoryContext memory = CurrentMemoryContext;
  ResourceOwner owner = CurrentResourceOwner;
  const auto end = [=](void (*how)()) {
    call(how);
    MemoryContextSwitchTo(memory);
    CurrentResourceOwner = owner;
  };
  call([] { BeginInternalSubTransaction(nullptr); });
  MemoryContextSwitchTo(memory);
  try {
    body();
  } catch (...) {
    end(RollbackAndReleaseCurrentSubTransaction);
    throw;
  }
  end(ReleaseCurrentSubTransaction);
}

}  // namespace spindle::pg
