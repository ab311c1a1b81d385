#include "pg/catalog/counterparts.hpp"

#include "pg/base/handles.hpp"
#include "pg/base/sql.hpp"
#include "pg/catalog/nodes.hpp"

extern "C" {
#include "catalog/pg_proc.h"
#include "nodes/supportnodes.h"
}

namespace spindle::pg {

Oid counterpart_of(Oid builtin) {
  return call([=] {
    Oid* types = nullptr;
    int count = 0;
    get_func_signature(builtin, &types, &count);
    return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(get_func_name(builtin)),
                           PointerGetDatum(buildoidvector(types, count)),
                           ObjectIdGetDatum(get_namespace_oid("sd", false)));
  });
}

Datum simplify_to_counterpart(FunctionCallInfo fcinfo, bool (*needed)(const FuncExpr& call)) {
  const auto* request = NODE_AS(SupportRequestSimplify, PG_GETARG_POINTER(0));
  if (request == nullptr || !is_scalable_database() || !needed(*request->fcall)) return PointerGetDatum(nullptr);
  FuncExpr* replacement = copy_node(request->fcall);
  replacement->funcid = counterpart_of(replacement->funcid);
  return PointerGetDatum(replacement);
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
