#include "pg/catalog/counterparts.hpp"

#include "pg/base/handles.hpp"
#include "pg/base/sql.hpp"
#include "pg/catalog/nodes.hpp"

extern "C" {
#include "catalog/pg_proc.h"
#include "nodes/supportnodes.h"
#include "utils/acl.h"
}

namespace spindle::pg {
namespace {

Oid namesake_in(const char* schema, Oid function) {
  return call([=] {
    Oid* types = nullptr;
    int count = 0;
    get_func_signature(function, &types, &count);
    return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(get_func_name(function)),
                           PointerGetDatum(buildoidvector(types, count)),
                           ObjectIdGetDatum(get_namespace_oid(schema, false)));
  });
}

}  // namespace

Oid counterpart_of(Oid builtin) { return namesake_in("sd", builtin); }

Datum simplify_to_counterpart(FunctionCallInfo fcinfo, bool (*needed)(const FuncExpr& call)) {
  const auto* request = NODE_AS(SupportRequestSimplify, PG_GETARG_POINTER(0));
  if (request == nullptr || !is_scalable_database() || !needed(*request->fcall)) return PointerGetDatum(nullptr);
  FuncExpr* replacement = copy_node(request->fcall);
  replacement->funcid = counterpart_of(replacement->funcid);
  return PointerGetDatum(replacement);
}

// A support function.
SPINDLE_SQL_FUNCTION(sd_always_to_counterpart) {
  return simplify_to_counterpart(fcinfo, [](const FuncExpr& /*call*/) { return true; });
}

// Like PostgreSQL, it checks once for each time that an expression is prepared.
std::string_view check_builtin_privilege(FunctionCallInfo fcinfo) {
  FmgrInfo* function = fcinfo->flinfo;
  if (function->fn_extra == nullptr) {
    const Oid builtin = namesake_in("pg_catalog", function->fn_oid);
    function->fn_extra = call([=] {
      const char* name = get_func_name(builtin);
      const Datum allowed = DirectFunctionCall2(has_function_privilege_id, builtin, CStringGetTextDatum("EXECUTE"));
      if (!DatumGetBool(allowed)) aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, name);
      return MemoryContextStrdup(function->fn_mcxt, name);
    });
  }
  return static_cast<const char*>(function->fn_extra);
}

void release_builtins() {
  run_sql_as_site(
      "WITH ours AS (SELECT oid FROM pg_proc WHERE pronamespace = 'sd'::regnamespace), "
      "released AS (UPDATE pg_proc SET prosupport = 0 WHERE prosupport IN (TABLE ours) RETURNING oid) "
      "DELETE FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid IN (TABLE released) "
      "AND refclassid = 'pg_proc'::regclass AND refobjid IN (TABLE ours)");
  call(CommandCounterIncrement);
}

}  // namespace spindle::pg
