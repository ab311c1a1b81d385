// pg_relation_size and its kin, summed over the nodes that hold a table.
#include "pg/base/names.hpp"
#include "pg/base/settings.hpp"
#include "pg/catalog/counterparts.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/remote/placements.hpp"
#include "pg/remote/service.hpp"

extern "C" {
#include "catalog/index.h"
}

namespace spindle::pg {
namespace {

// Null if the relation has just been dropped.
std::optional<int64_t> stored_size(const std::string& function, Oid relid, const std::string& fork) {
  return call([&]() -> std::optional<int64_t> {
    FmgrInfo builtin;
    fmgr_info(fmgr_internal_function(function.c_str()), &builtin);
    LOCAL_FCINFO(arguments, 2);
    InitFunctionCallInfoData(*arguments, &builtin, builtin.fn_nargs, InvalidOid, nullptr, nullptr);
    arguments->args[0] = {ObjectIdGetDatum(relid), false};
    arguments->args[1] = {CStringGetTextDatum(fork.c_str()), false};
    const Datum size = FunctionCallInvoke(arguments);
    return arguments->isnull ? std::nullopt : std::optional{DatumGetInt64(size)};
  });
}

void tell_size(core::Reader& request, core::Writer& reply) {
  const auto function = request.get<std::string>();
  const Oid relid = request.get<RelationName>().resolve(AccessShareLock);
  reply.put(stored_size(function, relid, request.get<std::string>()).value_or(0));
}
const Service kSize{"functions.size", tell_size};

}  // namespace

SPINDLE_SQL_FUNCTION(sd_size_support) {
  return simplify_to_counterpart(fcinfo, [](const FuncExpr& /*call*/) { return !settings.local_only; });
}

SPINDLE_SQL_FUNCTION(sd_size) {
  const Oid relid = PG_GETARG_OID(0);
  const std::string function = call([=] { return get_func_name(fcinfo->flinfo->fn_oid); });
  const std::string fork = PG_NARGS() > 1 ? text_of(PG_GETARG_DATUM(1)) : "";
  const auto size = stored_size(function, relid, fork);
  if (!size) PG_RETURN_NULL();
  const Oid indexed = call([=] { return IndexGetRelation(relid, true); });
  const Oid table = indexed != InvalidOid ? indexed : relid;
  if (storage_of(table) != Storage::kSpread) PG_RETURN_INT64(*size);

  int64_t total = 0;
  const std::string request = core::encode(function, RelationName::of(relid), fork);
  for (const std::string& reply : kSize.call_each(latest_placement(table).nodes(), request, Stay::kNo)) {
    total += core::decode<int64_t>(reply);
  }
  PG_RETURN_INT64(total);
}

}  // namespace spindle::pg
