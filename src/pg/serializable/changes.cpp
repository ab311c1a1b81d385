#include "pg/serializable/changes.hpp"

#include <array>
#include <set>

#include "pg/reads/version_search.hpp"
#include "pg/rows/row_codec.hpp"

extern "C" {
#include "common/cryptohash.h"
#include "common/sha2.h"
}

namespace spindle::pg {
namespace {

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

}  // namespace

core::Balance changes_between(Snapshot before, Snapshot after, Oid relid, std::span<const core::Box> boxes) {
  const OpenRelation table{relid, NoLock};
  const RowCodec codec{RelationGetDescr(table.get())};
  const auto sees = [&](Snapshot snapshot, TupleTableSlot* row) {
    return table_tuple_satisfies_snapshot(table.get(), row, snapshot);
  };
  std::set<std::pair<BlockNumber, OffsetNumber>> counted;
  core::Balance balance;
  // Once, however many boxes hold it: another node may find it by other means.
  const auto count = [&](TupleTableSlot* row) {
    const ItemPointerData& place = row->tts_tid;
    if (!counted.emplace(ItemPointerGetBlockNumber(&place), OffsetNumber{place.ip_posid}).second) return;
    core::Writer bytes;
    codec.write(row, bytes);
    const core::Balance digest = digest_of(bytes.bytes());
    call([&] { return sees(after, row); }) ? balance.add(digest) : balance.subtract(digest);
  };
  const auto has_changed = [&](TupleTableSlot* row) { return sees(before, row) != sees(after, row); };
  VersionSearch{table.get(), before}.run(boxes, has_changed, count);
  return balance;
}

}  // namespace spindle::pg
