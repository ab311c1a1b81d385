#include "pg/txn/stable_functions.hpp"

#include "pg/base/handles.hpp"

extern "C" {
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
}

namespace spindle::pg {
namespace {

// A plan knows its functions only by their hash values in the catalog cache. Sorted.
struct Hashes {
  std::vector<uint32> stable;
  std::vector<uint32> querying;
};
Hashes known;
bool hashes_valid = false;

void load_hashes() {
  Hashes hashes;
  const OpenRelation catalog{ProcedureRelationId, AccessShareLock};
  ScanKeyData users_own{};
  SysScanDesc scan = call([&] {
    ScanKeyInit(&users_own, Anum_pg_proc_oid, BTGreaterEqualStrategyNumber, F_OIDGE,
                ObjectIdGetDatum(FirstNormalObjectId));
    return systable_beginscan(catalog.get(), ProcedureOidIndexId, true, nullptr, 1, &users_own);
  });
  while (HeapTuple row = call([=] { return systable_getnext(scan); })) {
    const auto* function = reinterpret_cast<Form_pg_proc>(GETSTRUCT(row));
    if (function->prolang == ClanguageId || function->prolang == INTERNALlanguageId) continue;
    const uint32 hash = call([=] { return GetSysCacheHashValue1(PROCOID, ObjectIdGetDatum(function->oid)); });
    if (function->provolatile == PROVOLATILE_STABLE) hashes.stable.push_back(hash);
    if (function->provolatile != PROVOLATILE_IMMUTABLE) hashes.querying.push_back(hash);
  }
  call([=] { systable_endscan(scan); });
  std::ranges::sort(hashes.stable);
  std::ranges::sort(hashes.querying);
  known = std::move(hashes);
}

bool calls_one_of(const std::vector<uint32>& hashes, const PlannedStmt* statement) {
  while (!std::exchange(hashes_valid, true)) {
    try {
      load_hashes();
    } catch (...) {
      hashes_valid = false;
      throw;
    }
  }
  for (const PlanInvalItem* item : each<PlanInvalItem>(statement->invalItems)) {
    if (item->cacheId == PROCOID && std::ranges::binary_search(hashes, item->hashValue)) return true;
  }
  return false;
}

}  // namespace

bool calls_stable_function(const PlannedStmt* statement) { return calls_one_of(known.stable, statement); }

bool calls_querying_function(const PlannedStmt* statement) { return calls_one_of(known.querying, statement); }

void install_stable_function_cache() {
  CacheRegisterSyscacheCallback(
      PROCOID, [](Datum, int, uint32) { hashes_valid = false; }, 0);
}

}  // namespace spindle::pg
