#include "pg/plan/sql_names.hpp"

#include "pg/base/error.hpp"
#include "pg/base/names.hpp"

extern "C" {
#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_language.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "utils/inval.h"
#include "utils/plancache.h"
}

namespace spindle::pg {
namespace {

// A copy of the fixed part of a catalog row.
template <class Row>
Row catalog_row(int cache, Oid id) {
  return call([=] {
    HeapTuple tuple = SearchSysCache1(cache, ObjectIdGetDatum(id));
    if (tuple == nullptr) elog(ERROR, "cache lookup failed for object %u", id);
    Row row{};
    std::memcpy(&row, GETSTRUCT(tuple), sizeof row);
    ReleaseSysCache(tuple);
    return row;
  });
}

// pg_proc's struct ends in a flexible array, so it cannot be copied whole.
struct FunctionFacts {
  NameData name;
  Oid schema;
  bool can_run;
};

FunctionFacts facts_of(Oid function) {
  return call([=] {
    HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
    if (tuple == nullptr) elog(ERROR, "cache lookup failed for function %u", function);
    const auto* row = reinterpret_cast<Form_pg_proc>(GETSTRUCT(tuple));
    const bool trusted =
        function < FirstUnpinnedObjectId || row->prolang == ClanguageId || row->prolang == INTERNALlanguageId;
    const FunctionFacts facts{row->proname, row->pronamespace,
                              trusted && row->provolatile == PROVOLATILE_IMMUTABLE && !row->proretset};
    ReleaseSysCache(tuple);
    return facts;
  });
}

std::string schema_prefix(Oid schema) {
  if (schema == PG_CATALOG_NAMESPACE) return "";
  return quoted_identifier(call([=] { return get_namespace_name(schema); })) + ".";
}

bool is_temporary(Oid schema) {
  return schema != PG_CATALOG_NAMESPACE && call([=] { return isAnyTempNamespace(schema); });
}

// PostgreSQL has no cause to drop a plan when a type is renamed, but a step holds the name.
bool plans_name_types = false;

}  // namespace

std::optional<std::string> function_name(Oid function) {
  const FunctionFacts facts = facts_of(function);
  if (!facts.can_run || is_temporary(facts.schema)) return std::nullopt;
  return schema_prefix(facts.schema) + quoted_identifier(NameStr(facts.name));
}

std::optional<std::string> aggregate_name(Oid aggregate) {
  if (aggregate >= FirstUnpinnedObjectId) return std::nullopt;
  const auto row = catalog_row<FormData_pg_aggregate>(AGGFNOID, aggregate);
  if (!facts_of(row.aggtransfn).can_run) return std::nullopt;
  if (row.aggfinalfn != InvalidOid && !facts_of(row.aggfinalfn).can_run) return std::nullopt;
  return function_name(aggregate);
}

std::optional<std::string> operator_name(Oid operation) {
  const auto row = catalog_row<FormData_pg_operator>(OPEROID, operation);
  if (!facts_of(row.oprcode).can_run || is_temporary(row.oprnamespace)) return std::nullopt;
  if (row.oprnamespace == PG_CATALOG_NAMESPACE) return NameStr(row.oprname);
  return fmt::format("OPERATOR({}{})", schema_prefix(row.oprnamespace), NameStr(row.oprname));
}

std::string type_name(Oid type) {
  const auto row = catalog_row<FormData_pg_type>(TYPEOID, type);
  plans_name_types = plans_name_types || type >= FirstNormalObjectId;
  // Quoted if it is a keyword, so `bit` and `char` are not taken for SQL's types of length 1.
  return schema_prefix(row.typnamespace) + quoted_identifier(NameStr(row.typname));
}

void install_type_name_watch() {
  CacheRegisterSyscacheCallback(
      TYPEOID,
      [](Datum /*unused*/, int /*cache*/, uint32 /*hash*/) {
        if (plans_name_types) ResetPlanCache();
      },
      0);
}

}  // namespace spindle::pg
