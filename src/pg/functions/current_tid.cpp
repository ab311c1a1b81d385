// currtid2, which follows a row's versions through this site's heap.
#include "pg/base/names.hpp"
#include "pg/base/settings.hpp"
#include "pg/catalog/counterparts.hpp"
#include "pg/catalog/tables.hpp"

extern "C" {
#include "utils/varlena.h"
}

namespace spindle::pg {

SPINDLE_SQL_FUNCTION(sd_current_tid_support) {
  return simplify_to_counterpart(fcinfo, [](const FuncExpr& /*call*/) { return !settings.local_only; });
}

SPINDLE_SQL_FUNCTION(sd_current_tid) {
  const Oid relid = call([=] {
    const RangeVar* name = makeRangeVarFromNameList(textToQualifiedNameList(PG_GETARG_TEXT_PP(0)));
    return RangeVarGetRelid(name, AccessShareLock, false);
  });
  if (storage_of(relid) == Storage::kSpread) throw unsupported("currtid2").hint("Find the row by its key.");
  return call([=] { return currtid_byrelname(fcinfo); });
}

}  // namespace spindle::pg
