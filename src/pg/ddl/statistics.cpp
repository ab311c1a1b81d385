#include "pg/ddl/statistics.hpp"

#include "pg/base/sql.hpp"
#include "pg/compat.hpp"
#include "pg/ddl/maintenance.hpp"
#include "pg/statistics/analysis.hpp"

extern "C" {
#include "catalog/pg_inherits.h"
}

namespace spindle::pg {
namespace {

// Parents come after the tables whose sizes they go by.
constexpr const char* kAllTables = R"(
  SELECT oid FROM pg_class WHERE relkind = 'p' OR oid IN (SELECT relid FROM sd.table_entry) ORDER BY relhassubclass, oid)";

struct Target {
  Oid relid;
  std::vector<std::string> columns;
};

std::vector<Target> targets_of(const VacuumStmt* statement) {
  std::vector<Target> targets;
  if (statement->rels == NIL) {
    for (const TextRow& row : run_sql_as_site(kAllTables)) targets.push_back({Oid(std::stoul(row[0].value_or("0")))});
  }
  for (const VacuumRelation* table : each<VacuumRelation>(statement->rels)) {
    const Oid relid = find_relation(table->relation);
    if (relid == InvalidOid) continue;
    std::vector<std::string> columns;
    for (Node* column : each(table->va_cols)) columns.emplace_back(strVal(column));
    const List* tree = call(
        [=] { return table->relation->inh ? find_all_inheritors(relid, NoLock, nullptr) : list_make1_oid(relid); });
    for (int i = list_length(tree); i-- > 0;) targets.push_back({list_nth_oid(tree, i), columns});
  }
  return targets;
}

bool may_analyze(Oid relid) {
  return call([=] { return SearchSysCacheExists1(RELOID, relid) && compat::may_analyze(relid); });
}

}  // namespace

void gather_statistics(const VacuumStmt* statement, bool commit_each) {
  if (has_option(statement->options, "only_database_stats")) return;
  const bool only_size = statement->is_vacuumcmd && !has_option(statement->options, "analyze");
  const bool skip_if_locked = has_option(statement->options, "skip_locked");
  const auto with_snapshot = [=](const auto& work) {
    call([] { PushActiveSnapshot(GetTransactionSnapshot()); });
    work();
    call([=] {
      PopActiveSnapshot();
      if (!commit_each) return;
      CommitTransactionCommand();
      StartTransactionCommand();
    });
  };
  std::vector<Target> targets;
  with_snapshot([&] { targets = targets_of(statement); });
  for (const Target& target : targets) {
    with_snapshot([&] {
      if (may_analyze(target.relid)) analyze_whole_table(target.relid, {target.columns, only_size, skip_if_locked});
    });
  }
}

}  // namespace spindle::pg
