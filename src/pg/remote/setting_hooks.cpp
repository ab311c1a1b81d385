#include "pg/remote/setting_hooks.hpp"

#include <unordered_set>

#include "pg/base/names.hpp"
#include "pg/catalog/counterparts.hpp"
#include "pg/remote/caller_settings.hpp"
#include "pg/remote/confinement.hpp"

extern "C" {
#include "catalog/pg_proc.h"
#include "tcop/utility.h"
#include "utils/array.h"
#include "utils/inval.h"
}

namespace spindle::pg {
namespace {

ProcessUtility_hook_type next_utility = nullptr;
fmgr_hook_type next_function_hook = nullptr;

std::unordered_set<Oid> functions_seen;

template <class... Arguments>
void on_utility(PlannedStmt* planned, Arguments... arguments) {
  const auto* statement = NODE_AS(VariableSetStmt, planned->utilityStmt);
  next_utility(planned, arguments...);
  if (statement != nullptr && statement->name != nullptr) entry([=] { watch_setting(statement->name); });
}

void watch_set_clauses(Oid function) {
  for (const std::string& name : set_clauses_of(function)) watch_setting(name.c_str());
  functions_seen.insert(function);
}

// PostgreSQL calls this for every function that has a SET clause, once it has applied that.
void on_function(FmgrHookEventType event, FmgrInfo* function, Datum* state) {
  if (next_function_hook != nullptr) next_function_hook(event, function, state);
  if (event == FHET_START && !functions_seen.contains(function->fn_oid)) {
    entry([=] { watch_set_clauses(function->fn_oid); });
  }
}

}  // namespace

std::vector<std::string> set_clauses_of(Oid function) {
  Datum* clauses = nullptr;
  int count = 0;
  call([&] {
    HeapTuple row = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(function));
    bool is_null = row == nullptr;
    const Datum array = is_null ? 0 : SysCacheGetAttr(PROCOID, row, Anum_pg_proc_proconfig, &is_null);
    if (!is_null)
      deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &clauses, nullptr, &count);
  });
  std::vector<std::string> names;
  for (const Datum clause : std::span{clauses, static_cast<size_t>(count)}) {
    const std::string assignment = text_of(clause);
    names.push_back(assignment.substr(0, assignment.find('=')));
  }
  return names;
}

void install_setting_hooks() {
  next_utility = ProcessUtility_hook != nullptr ? ProcessUtility_hook : standard_ProcessUtility;
  ProcessUtility_hook = on_utility;
  next_function_hook = std::exchange(fmgr_hook, on_function);
  CacheRegisterSyscacheCallback(
      PROCOID, [](Datum, int, uint32) { functions_seen.clear(); }, 0);
}

SPINDLE_SQL_FUNCTION(sd_set_config) {
  check_builtin_privilege(fcinfo);
  if (is_on_trial()) throw beyond_confinement("change a setting");
  const Datum value = call([=] { return set_config_by_name(fcinfo); });
  watch_setting(text_of(PG_GETARG_DATUM(0)).c_str());
  return value;
}

}  // namespace spindle::pg
