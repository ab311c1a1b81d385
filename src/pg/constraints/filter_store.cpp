#include "pg/constraints/filter_store.hpp"

#include <array>

#include "pg/base/handles.hpp"
#include "pg/base/settings.hpp"
#include "pg/base/shared_memory.hpp"

extern "C" {
#include "utils/dsa.h"
}

namespace spindle::pg::filter_store {
namespace {

struct Slot {
  Oid database = InvalidOid;
  Label label;
  dsa_pointer memory = InvalidDsaPointer;
  uint64_t words = 0;
};

struct Store {
  std::optional<dsa_handle> area;
  size_t count = 0;
  std::array<Slot, 1024> slots;
};
Shared<Store> store{"spindle value filters"};

// All of these need the lock.

std::span<Slot> used_slots() { return std::span{store->slots}.first(store->count); }

dsa_area* area() {
  static dsa_area* attached = nullptr;
  if (attached != nullptr) return attached;
  const Scoped in{CurrentMemoryContext, TopMemoryContext};
  return attached = call([] {
           dsa_area* found = store->area ? dsa_attach(*store->area) : dsa_create(store.lock()->tranche);
           dsa_pin_mapping(found);
           if (!store->area) dsa_pin(found);
           if (!store->area) store->area = dsa_get_handle(found);
           return found;
         });
}

Slot* find(Oid database, Oid index) {
  const auto slots = used_slots();
  const auto found = std::ranges::find_if(
      slots, [=](const Slot& slot) { return slot.label.index == index && slot.database == database; });
  return found != slots.end() ? &*found : nullptr;
}

void drop(Oid database, Oid index) {
  const LockHeld lock{store.lock(), LW_EXCLUSIVE};
  Slot* slot = find(database, index);
  if (slot == nullptr) return;
  dsa_area* memory = area();
  const Slot dropped = std::exchange(*slot, store->slots[--store->count]);
  call([&] { dsa_free(memory, dropped.memory); });
}

void drop_orphans() {
  std::vector<Slot> slots;
  {
    const LockHeld lock{store.lock(), LW_SHARED};
    slots.assign(used_slots().begin(), used_slots().end());
  }
  for (const Slot& slot : slots) {
    const bool lives = call([&] {
      return slot.database == MyDatabaseId ? SearchSysCacheExists1(RELOID, ObjectIdGetDatum(slot.label.index))
                                           : SearchSysCacheExists1(DATABASEOID, ObjectIdGetDatum(slot.database));
    });
    if (!lives) drop(slot.database, slot.label.index);
  }
}

}  // namespace

bool create(const Label& label, uint64_t words) {
  drop(label.index);
  drop_orphans();
  const LockHeld lock{store.lock(), LW_EXCLUSIVE};
  uint64_t total_words = words;
  for (const Slot& slot : used_slots()) total_words += slot.words;
  const bool fits = total_words * sizeof(uint64_t) <= static_cast<uint64_t>(settings.filter_memory_kb) * 1024;
  if (!fits || store->count == store->slots.size()) return false;
  dsa_area* from = area();
  const dsa_pointer memory = call([=] { return dsa_allocate0(from, words * sizeof(uint64_t)); });
  store->slots[store->count++] = {MyDatabaseId, label, memory, words};
  return true;
}

void drop(Oid index) { drop(MyDatabaseId, index); }

void with_filter(Oid index, LWLockMode mode, const std::function<void(Label&, core::ValueFilter)>& visit) {
  const LockHeld lock{store.lock(), mode};
  Slot* slot = find(MyDatabaseId, index);
  if (slot == nullptr) return;
  dsa_area* from = area();
  auto* words = static_cast<uint64_t*>(call([=] { return dsa_get_address(from, slot->memory); }));
  visit(slot->label, core::ValueFilter{{words, slot->words}});
}

}  // namespace spindle::pg::filter_store
