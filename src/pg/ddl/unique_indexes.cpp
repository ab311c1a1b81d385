#include "pg/ddl/unique_indexes.hpp"

#include "pg/base/settings.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/compat.hpp"
#include "pg/constraints/checks.hpp"
#include "pg/constraints/local_index.hpp"
#include "pg/ddl/table_rows.hpp"
#include "pg/remote/placements.hpp"
#include "pg/remote/service.hpp"

namespace spindle::pg {
namespace {

// ALTER TYPE keeps an index's file if the values stay as they are.
bool was_not_built(Oid index) {
  const OpenRelation relation{index, AccessShareLock};
  const bool is_new_entry =
      TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(relation->rd_indextuple->t_data));
  return is_new_entry && relation->rd_createSubid == InvalidSubTransactionId &&
         compat::subtransaction_of_new_file(relation.get()) == InvalidSubTransactionId;
}

void validate(Relation table, const ConstraintIndexPtr& index) {
  const Scoped at_any_node{reads_to_validate, true};
  const Scoped whole_table{settings.local_only, false};
  const ActingAs owner{table->rd_rel->relowner, SECURITY_RESTRICTED_OPERATION};
  const SettingScope changed_by_expressions;
  LocalIndex local{table, index};
  std::vector<Sought> entries;
  size_t bytes = 0;
  for_each_row(table, index->columns, [&](TupleTableSlot* row) {
    auto entry = local.entry_of(row);
    if (!entry) return;
    bytes += entry->size();
    entries.push_back({index, std::move(*entry)});
    if (entries.size() < kBatchEntries && bytes < kBlockBytes) return;
    check_existing_entries(std::exchange(entries, {}));
    bytes = 0;
  });
  check_existing_entries(entries);
}

}  // namespace

void validate_unique_indexes(const std::vector<Oid>& indexes) {
  for (const Oid id : indexes) {
    const Oid relid = call([=] { return IndexGetRelation(id, false); });
    if (storage_of(relid) != Storage::kSpread) continue;
    const OpenRelation table{relid, AccessShareLock};
    const ConstraintIndexPtr index = constraint_index(table.get(), id);
    if (!index || !index->spans_nodes || was_not_built(id) || latest_placement(relid).nodes().size() == 1) continue;
    catch_up_command_counter();
    validate(table.get(), index);
  }
}

InvalidIndexes::InvalidIndexes(const Node* statement) {
  if (!IsA(statement, ReindexStmt) && !IsA(statement, AlterTableStmt)) return;
  names_ = run_sql_as_site("SELECT indexrelid::regclass FROM pg_index WHERE indisunique AND NOT indisvalid");
}

std::vector<Oid> InvalidIndexes::mended() const {
  std::vector<Oid> indexes;
  for (const TextRow& name : names_) {
    for (const TextRow& valid :
         run_sql_as_site("SELECT indexrelid FROM pg_index WHERE indexrelid = to_regclass($1) AND indisvalid", name)) {
      indexes.push_back(static_cast<Oid>(std::stoul(valid[0].value_or(""))));
    }
  }
  return indexes;
}

}  // namespace spindle::pg
