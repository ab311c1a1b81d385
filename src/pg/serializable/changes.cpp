#include "pg/serializable/changes.hpp"

#include <array>
#include <set>

#include "pg/rows/row_codec.hpp"
#include "pg/serializable/bounds.hpp"

extern "C" {
#include "access/relscan.h"
#include "common/cryptohash.h"
#include "common/sha2.h"
}

namespace spindle::pg {
namespace {

using Keys = std::vector<ScanKeyData>;

core::Balance digest_of(std::string_view bytes) {
  std::array<char, PG_SHA256_DIGEST_LENGTH> digest{};
  const bool made = call([&] {
    pg_cryptohash_ctx* hash = pg_cryptohash_create(PG_SHA256);
    const bool done = pg_cryptohash_init(hash) == 0 &&
                      pg_cryptohash_update(hash, reinterpret_cast<const uint8*>(bytes.data()), bytes.size()) == 0 &&
                      pg_cryptohash_final(hash, reinterpret_cast<uint8*>(digest.data()), digest.size()) == 0;
    pg_cryptohash_free(hash);
    return done;
  });
  if (!made) throw Error{ERRCODE_INTERNAL_ERROR, "could not compute the digest of a row"};
  return core::decode<core::Balance>({digest.data(), digest.size()});
}

bool meets(TupleTableSlot* row, Keys& keys) {
  return call([&] {
    return std::ranges::all_of(keys, [=](ScanKeyData& key) {
      bool is_null = false;
      const Datum value = slot_getattr(row, key.sk_attno, &is_null);
      return !is_null && DatumGetBool(FunctionCall2Coll(&key.sk_func, key.sk_collation, value, key.sk_argument));
    });
  });
}

class ChangeFinder {
 public:
  ChangeFinder(Snapshot before, Snapshot after, Oid relid) : before_(before), after_(after), table_(relid, NoLock) {
    find_primary_key();
  }

  core::Balance find(std::span<const core::Box> boxes) {
    std::vector<Keys> wanted;
    for (const core::Box& box : boxes) wanted.push_back(scan_keys(table_.get(), box));
    if (std::ranges::any_of(wanted, [this](const Keys& keys) { return for_index(keys).empty(); })) {
      scan({}, wanted);
    } else {
      for (Keys& keys : wanted) scan(for_index(keys), {&keys, 1});
    }
    return balance_;
  }

 private:
  // An index that is newer than a snapshot may lack rows that it sees.
  void find_primary_key() {
    call([this] { RelationGetIndexList(table_.get()); });
    if (table_->rd_pkindex == InvalidOid) return;
    const OpenRelation index{table_->rd_pkindex, AccessShareLock};
    if (call([&] { return XidInMVCCSnapshot(HeapTupleHeaderGetXmin(index->rd_indextuple->t_data), before_); })) return;
    index_ = table_->rd_pkindex;
    const AttrNumber* columns = index->rd_index->indkey.values;
    key_.assign(columns, columns + index->rd_index->indnkeyatts);
  }

  // Those on the leading columns of the primary key, in its order.
  [[nodiscard]] Keys for_index(const Keys& keys) const {
    Keys chosen;
    for (const AttrNumber column : key_) {
      const size_t before = chosen.size();
      std::ranges::copy_if(keys, std::back_inserter(chosen), [=](const auto& key) { return key.sk_attno == column; });
      if (chosen.size() == before) break;
    }
    return chosen;
  }

  // Reads every version of each row: through the index, if there are keys for it.
  void scan(Keys keys, std::span<Keys> wanted) {
    SysScanDesc versions = call([&] {
      return systable_beginscan(table_.get(), index_, !keys.empty(), SnapshotAny, static_cast<int>(keys.size()),
                                keys.data());
    });
    TupleTableSlot* row = versions->slot;
    while (call([&] { return next_change(versions); })) {
      const Scoped in{CurrentMemoryContext, row_memory_.get()};
      if (std::ranges::any_of(wanted, [=](Keys& box) { return meets(row, box); })) count(row);
      MemoryContextReset(row_memory_.get());
    }
    call([=] { systable_endscan(versions); });
  }

  bool next_change(SysScanDesc versions) const {
    while (systable_getnext(versions) != nullptr) {
      CHECK_FOR_INTERRUPTS();
      if (sees(before_, versions->slot) != sees(after_, versions->slot)) return true;
    }
    return false;
  }

  bool sees(Snapshot snapshot, TupleTableSlot* row) const {
    return table_tuple_satisfies_snapshot(table_.get(), row, snapshot);
  }

  // Once, however many boxes hold it: another node may find it by other means.
  void count(TupleTableSlot* row) {
    const ItemPointerData& place = row->tts_tid;
    if (!counted_.emplace(ItemPointerGetBlockNumber(&place), OffsetNumber{place.ip_posid}).second) return;
    core::Writer bytes;
    codec_.write(row, bytes);
    const core::Balance digest = digest_of(bytes.bytes());
    call([&] { return sees(after_, row); }) ? balance_.add(digest) : balance_.subtract(digest);
  }

  Snapshot before_;
  Snapshot after_;
  OpenRelation table_;
  RowCodec codec_{RelationGetDescr(table_.get())};
  OwnedContext row_memory_;
  Oid index_ = InvalidOid;
  std::vector<AttrNumber> key_;
  std::set<std::pair<BlockNumber, OffsetNumber>> counted_;
  core::Balance balance_;
};

}  // namespace

core::Balance changes_between(Snapshot before, Snapshot after, Oid relid, std::span<const core::Box> boxes) {
  return ChangeFinder{before, after, relid}.find(boxes);
}

}  // namespace spindle::pg
