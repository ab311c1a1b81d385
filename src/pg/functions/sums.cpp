// Built-in functions that measure or tend what one site stores. Each node runs them, and the results are added up.
#include "pg/base/names.hpp"
#include "pg/base/settings.hpp"
#include "pg/catalog/counterparts.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/remote/placements.hpp"
#include "pg/remote/silence.hpp"

extern "C" {
#include "catalog/index.h"
#include "commands/dbcommands.h"
}

namespace spindle::pg {
namespace {

// Null if the object has just been dropped.
std::optional<int64_t> run_builtin(const std::string& function, Datum object, const std::string& fork = "") {
  return call([&]() -> std::optional<int64_t> {
    FmgrInfo builtin;
    fmgr_info(fmgr_internal_function(function.c_str()), &builtin);
    LOCAL_FCINFO(arguments, 2);
    InitFunctionCallInfoData(*arguments, &builtin, builtin.fn_nargs, InvalidOid, nullptr, nullptr);
    arguments->args[0] = {object, false};
    arguments->args[1] = {CStringGetTextDatum(fork.c_str()), false};
    const Datum result = FunctionCallInvoke(arguments);
    return arguments->isnull ? std::nullopt : std::optional{DatumGetInt64(result)};
  });
}

// A table or an index, as other nodes can find it. Out-of-line storage has another name at each.
struct Part {
  enum Kind : uint8_t { kNamed, kToast, kToastIndex };
  RelationName name;
  Kind kind = kNamed;

  [[nodiscard]] Oid resolve() const {
    const Oid named = name.resolve(NoLock);
    if (kind == kNamed) return named;
    const Oid toast = OpenRelation { named, AccessShareLock } -> rd_rel->reltoastrelid;
    if (kind == kToast || toast == InvalidOid) return toast;
    const OpenRelation values{toast, AccessShareLock};
    return call([&] { return linitial_oid(RelationGetIndexList(values.get())); });
  }

  static auto fields(auto& self) { return std::tie(self.name, self.kind); }
};

void run_on_part(core::Reader& request, core::Writer& reply) {
  const auto function = request.get<std::string>();
  const Oid relid = request.get<Part>().resolve();
  reply.put(run_builtin(function, relid, request.get<std::string>()).value_or(0));
}
const Service kOnPart{"functions.on_part", run_on_part};

const Service kDatabaseSize{"functions.database_size", [](core::Reader& /*request*/, core::Writer& reply) {
                              reply.put(run_builtin("pg_database_size_oid", MyDatabaseId).value_or(0));
                            }};

// The spread table that a relation belongs to, if any, and which part of it that is.
std::optional<std::pair<Oid, Part>> spread_part(Oid relid) {
  const Oid indexed = call([=] { return IndexGetRelation(relid, true); });
  Oid table = indexed != InvalidOid ? indexed : relid;
  Part::Kind kind = Part::kNamed;
  if (table >= FirstNormalObjectId && call([=] { return get_rel_relkind(table); }) == RELKIND_TOASTVALUE) {
    const TextRows owner = run_sql_as_site(
        "SELECT refobjid FROM pg_depend WHERE (classid, objid, deptype) = ('pg_class'::regclass, $1::oid, 'i')",
        {std::to_string(table)});
    table = owner.empty() ? InvalidOid : std::stoul(owner[0][0].value_or("0"));
    kind = indexed != InvalidOid ? Part::kToastIndex : Part::kToast;
  }
  if (storage_of(table) != Storage::kSpread) return std::nullopt;
  return std::pair{table, Part{RelationName::of(kind == Part::kNamed ? relid : table), kind}};
}

// This node has run the function already, which also checked the caller's rights.
int64_t sum_over(std::vector<NodeId> nodes, int64_t here, const Service& service, std::string_view request) {
  int64_t sum = std::erase(nodes, this_node()) > 0 ? here : 0;
  for (const std::string& reply : service.call_each(nodes, request, Stay::kNo)) sum += core::decode<int64_t>(reply);
  return sum;
}

}  // namespace

SPINDLE_SQL_FUNCTION(sd_sum_support) {
  return simplify_to_counterpart(fcinfo, [](const FuncExpr& /*call*/) { return !settings.local_only; });
}

SPINDLE_SQL_FUNCTION(sd_sum_over_nodes) {
  const std::string function{check_builtin_privilege(fcinfo)};
  const std::string fork = PG_NARGS() > 1 ? text_of(PG_GETARG_DATUM(1)) : "";
  const auto here = run_builtin(function, PG_GETARG_DATUM(0), fork);
  if (!here) PG_RETURN_NULL();
  const auto part = spread_part(PG_GETARG_OID(0));
  if (!part) PG_RETURN_INT64(*here);
  const std::string request = core::encode(function, part->second, fork);
  PG_RETURN_INT64(sum_over(latest_placement(part->first).nodes(), *here, kOnPart, request));
}

// Monitoring goes on while a table is locked or a node is down, whose count is then left out.
SPINDLE_SQL_FUNCTION(sd_sum_of_counters) {
  const std::string function{check_builtin_privilege(fcinfo)};
  int64_t sum = run_builtin(function, PG_GETARG_DATUM(0)).value_or(0);
  const auto part = spread_part(PG_GETARG_OID(0));
  if (!part) PG_RETURN_INT64(sum);
  std::vector<NodeId> others = storing_nodes();
  std::erase(others, this_node());
  for (const std::string& reply : poll(kOnPart, others, core::encode(function, part->second, std::string{})).replies) {
    sum += core::decode<int64_t>(reply);
  }
  PG_RETURN_INT64(sum);
}

SPINDLE_SQL_FUNCTION(sd_database_size) {
  check_builtin_privilege(fcinfo);
  const Oid database = call([=] {
    const bool is_named = get_fn_expr_argtype(fcinfo->flinfo, 0) == NAMEOID;
    return is_named ? get_database_oid(NameStr(*PG_GETARG_NAME(0)), false) : PG_GETARG_OID(0);
  });
  const auto here = run_builtin("pg_database_size_oid", database);
  if (!here) PG_RETURN_NULL();
  PG_RETURN_INT64(database == MyDatabaseId ? sum_over(storing_nodes(), *here, kDatabaseSize, {}) : *here);
}

}  // namespace spindle::pg
