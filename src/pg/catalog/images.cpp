#include "pg/catalog/images.hpp"

#include <array>
#include <atomic>
#include <unordered_map>

#include "core/base/wire.hpp"
#include "pg/base/relation_changes.hpp"
#include "pg/base/shared_memory.hpp"
#include "pg/catalog/tables.hpp"

namespace spindle::pg {
namespace {

// Placements are appended to a ring, and found through a slot chosen by table. Losing one costs only a retry.
struct SharedImages {
  struct Slot {
    std::atomic<core::TableId> table;
    std::atomic<uint64_t> version;
    uint64_t position;  // Counts every byte ever appended.
    size_t size;
  };
  std::array<Slot, 8192> slots;
  uint64_t end;
  std::array<char, size_t{4} * 1024 * 1024> ring;
};
Shared<SharedImages> shared{"spindle images"};

std::unordered_map<Oid, LayoutPtr> learned;

void invalidate(Oid relid) {
  if (relid == InvalidOid) {
    learned.clear();
  } else {
    learned.erase(relid);
  }
}

SharedImages::Slot& slot_of(core::TableId table) {
  return shared->slots[static_cast<uint64_t>(table) % shared->slots.size()];
}

bool supersedes(const SharedImages::Slot& slot, const core::Placement& placement) {
  return slot.table == placement.table && slot.version > placement.version;
}

bool supersedes(const core::Placement& one, const core::Placement& other) {
  return one.table == other.table && one.version > other.version;
}

std::optional<core::Placement> shared_image_newer_than(const core::Placement& known) {
  const auto& slot = slot_of(known.table);
  if (!supersedes(slot, known)) return std::nullopt;
  const LockHeld held{shared.lock(), LW_SHARED};
  if (!supersedes(slot, known) || shared->end - slot.position > shared->ring.size()) return std::nullopt;
  return core::decode<core::Placement>({&shared->ring[slot.position % shared->ring.size()], slot.size});
}

void share(const core::Placement& placement) {
  const std::string bytes = core::encode(placement);
  auto& ring = shared->ring;
  if (bytes.size() > ring.size()) return;
  auto& slot = slot_of(placement.table);
  const LockHeld held{shared.lock(), LW_EXCLUSIVE};
  if (supersedes(slot, placement)) return;
  if (const size_t room = ring.size() - shared->end % ring.size(); room < bytes.size()) shared->end += room;
  std::ranges::copy(bytes, &ring[shared->end % ring.size()]);
  slot.table = placement.table;
  slot.version = placement.version;
  slot.position = shared->end;
  slot.size = bytes.size();
  shared->end += bytes.size();
}

}  // namespace

void install_image_cache() { watch_relations(invalidate); }

LayoutPtr image_of(Oid relid) {
  LayoutPtr image = recorded_layout(relid);
  const auto own = learned.find(relid);
  if (own != learned.end() && supersedes(own->second->placement(), image->placement())) image = own->second;
  if (auto newer = shared_image_newer_than(image->placement())) {
    image = learned[relid] = std::make_shared<Layout>(relid, std::move(*newer));
  }
  return image;
}

bool adjust_image(Oid relid, const core::Placement& placement) {
  if (!supersedes(placement, image_of(relid)->placement())) return false;
  learned[relid] = std::make_shared<Layout>(relid, placement);
  share(placement);
  return true;
}

}  // namespace spindle::pg
