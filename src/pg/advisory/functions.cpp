// The counterparts of pg_advisory_lock and its kin.
#include "pg/advisory/holdings.hpp"
#include "pg/base/error.hpp"
#include "pg/catalog/counterparts.hpp"

namespace spindle::pg {
namespace {

AdvisoryLock lock_of(FunctionCallInfo fcinfo, bool shared) {
  if (PG_NARGS() == 2) return {AdvisoryLock::Space::kTwoKeys, PG_GETARG_UINT32(0), PG_GETARG_UINT32(1), shared};
  const auto key = static_cast<uint64_t>(PG_GETARG_INT64(0));
  return {AdvisoryLock::Space::kOneKey, static_cast<uint32_t>(key >> 32), static_cast<uint32_t>(key), shared};
}

}  // namespace

// The name says which is meant: pg_[try_]advisory_[xact_][un]lock[_shared].
SPINDLE_SQL_FUNCTION(sd_advisory_lock) {
  const std::string_view name = check_builtin_privilege(fcinfo);
  const auto says = [=](std::string_view word) { return name.find(word) != std::string_view::npos; };
  const AdvisoryLock lock = lock_of(fcinfo, says("_shared"));
  if (says("_unlock")) PG_RETURN_BOOL(release_advisory_lock(lock));
  const bool granted = take_advisory_lock({lock, !says("_xact_"), !says("_try_")});
  if (says("_try_")) PG_RETURN_BOOL(granted);
  PG_RETURN_VOID();
}

SPINDLE_SQL_FUNCTION(sd_advisory_unlock_all) {
  check_builtin_privilege(fcinfo);
  release_all_advisory_locks();
  PG_RETURN_VOID();
}

}  // namespace spindle::pg
