#include "pg/ddl/schema_change.hpp"

#include "pg/ddl/event_triggers.hpp"
#include "pg/ddl/foreign_keys.hpp"
#include "pg/ddl/key_upkeep.hpp"
#include "pg/ddl/locking.hpp"
#include "pg/ddl/partial_reads.hpp"
#include "pg/ddl/partition_keys.hpp"
#include "pg/ddl/replay.hpp"
#include "pg/ddl/unique_indexes.hpp"
#include "pg/growth/registration.hpp"
#include "pg/sequences/homes.hpp"

extern "C" {
#include "catalog/partition.h"
#include "commands/tablecmds.h"
}

namespace spindle::pg {
namespace {

// Undoes an attempt on a table that turns out to need gathering first.
struct GatherFirst : std::exception {};

bool is_extension_script(const Node* tree) { return IsA(tree, CreateExtensionStmt) || IsA(tree, AlterExtensionStmt); }

// Whether having no effects means that IF EXISTS or IF NOT EXISTS skipped it. It is not sent then, since a
// transaction that is just committing could make another site decide otherwise.
bool always_has_effects(const Node* tree) {
  return IsA(tree, DropStmt) || IsA(tree, CreateStmt) || IsA(tree, CreateSeqStmt) || IsA(tree, IndexStmt);
}

// The first table named by LIKE that only this site has, or null.
const RangeVar* own_template(Node* tree) {
  const auto* create = NODE_AS(CreateStmt, tree);
  for (Node* element : each(create != nullptr ? create->tableElts : NIL)) {
    const auto* like = NODE_AS(TableLikeClause, element);
    if (like != nullptr && is_own_relation(find_relation(like->relation))) return like->relation;
  }
  return nullptr;
}

// PostgreSQL makes this check only for the concurrent form, which here runs as the plain one.
void check_concurrent_detach(Oid table) {
  if (call([=] { return get_default_partition_oid(table); }) == InvalidOid) return;
  throw Error{ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
              "a table with a default partition cannot have partitions detached concurrently"};
}

class SchemaChange {
 public:
  SchemaChange(const Statement& statement, const Reach& reach) : statement_(statement), reach_(reach) {}
  void attempt();

 private:
  Node* prepare(KeyUpkeep& keys, Replay& replay) const;
  void run_here(Node* tree);
  void run_elsewhere(const Replay& replay, const Effects& effects);
  [[nodiscard]] bool stays_here(const Effects& effects) const;
  void register_new_relations(const Effects& effects) const;

  const Statement& statement_;
  const Reach& reach_;
  bool notices_given_ = false;
  bool reads_tables_ = false;  // For each row, which must therefore be here.
};

// Locks the subject everywhere before any long work, so that the work is seldom done in vain. Returns the tree to run.
Node* SchemaChange::prepare(KeyUpkeep& keys, Replay& replay) const {
  Node* tree = copy_node(statement_.tree());
  make_transactional(tree);
  if (auto* alter = NODE_AS(AlterTableStmt, tree)) {
    const LOCKMODE mode = call([=] { return AlterTableGetLockLevel(alter->cmds); });
    const Oid subject = call([=] { return AlterTableLookupRelation(alter, mode); });
    if (subject == InvalidOid) return tree;
    if (is_concurrent(statement_.tree())) check_concurrent_detach(subject);
    lock_everywhere({&subject, 1}, mode);
    ColumnValues values = plan_column_values(alter, subject, statement_.source);
    keys.prepare_alter_table(alter, subject, values.need_origin || reads_tables_);
    fix_defaults(alter, values.fixed_defaults);
    replay.fixed_defaults = std::move(values.fixed_defaults);
  } else if (const auto* index = NODE_AS(IndexStmt, tree)) {
    const Oid subject = call(
        [=] { return RangeVarGetRelidExtended(index->relation, ShareLock, 0, RangeVarCallbackOwnsRelation, nullptr); });
    lock_everywhere({&subject, 1}, ShareLock);
  } else if (const auto* rename = NODE_AS(RenameStmt, tree)) {
    keys.prepare_rename(rename);
  } else if (const auto* label = NODE_AS(AlterEnumStmt, tree)) {
    keys.prepare_enum_change(label);
  }
  return tree;
}

void SchemaChange::run_here(Node* tree) {
  std::optional<SettingScope> quiet;
  if (notices_given_) quiet.emplace().set("client_min_messages", "error");
  const SkippedValidation skipped{tree};
  statement_.run_as_subcommand(tree);
  notices_given_ = true;
}

void SchemaChange::run_elsewhere(const Replay& replay, const Effects& effects) {
  try {
    replay.run_elsewhere(effects);
  } catch (const Error& error) {
    const bool gathering_helps = IsA(statement_.tree(), AlterTableStmt) && !reads_tables_;
    if (!is_partial_read(error) || !gathering_helps) throw;
    reads_tables_ = true;
    throw GatherFirst{};
  }
}

bool SchemaChange::stays_here(const Effects& effects) const {
  if (effects.none()) return always_has_effects(statement_.tree());
  return reach_.kind == Reach::kLikeItsObject && effects.subject_is_temporary();
}

// What an extension's script creates it also fills, at every site. So each site keeps its own copy of that.
void SchemaChange::register_new_relations(const Effects& effects) const {
  if (is_extension_script(statement_.tree())) return;
  for (const Oid sequence : effects.created({RELKIND_SEQUENCE})) register_sequence(sequence);
  for (const Oid table : effects.created({RELKIND_RELATION})) register_table(table);
}

void SchemaChange::attempt() {
  hold_other_nodes();
  KeyUpkeep keys;
  Replay replay = Replay::of(statement_, reach_);
  Node* tree = prepare(keys, replay);
  const RangeVar* unknown_elsewhere = own_template(tree);

  const InvalidIndexes invalid{tree};
  Effects effects;
  effects.before_column_drop = KeyUpkeep::release_column;
  run_here(tree);
  if (stays_here(effects)) return;
  forget_table_turned_view(tree);
  std::ranges::for_each(effects.created({RELKIND_PARTITIONED_TABLE}), check_partition_key);
  if (unknown_elsewhere != nullptr) {
    throw Error{
        ERRCODE_FEATURE_NOT_SUPPORTED,
        fmt::format("cannot create a scalable table like \"{}\", which only this site has", unknown_elsewhere->relname)}
        .hint("List the columns, or use CREATE TABLE AS ... WITH NO DATA.");
  }
  run_elsewhere(replay, effects);
  validate_unique_indexes(effects.created({RELKIND_INDEX}));
  validate_unique_indexes(invalid.mended());
  keys.finish(effects);
  register_new_relations(effects);
  validate_foreign_keys(tree, effects);
}

}  // namespace

void change_schema(const Statement& statement, const Reach& reach) {
  fire_start_triggers(statement.tree());
  SchemaChange change{statement, reach};
  const auto attempt = [&] { with_end_triggers(statement.tree(), [&] { change.attempt(); }); };
  for (;;) {
    try {
      return retry_until_unblocked(statement.tree(), attempt);
    } catch (const GatherFirst&) {  // NOLINT(bugprone-empty-catch): the next attempt gathers.
    }
  }
}

}  // namespace spindle::pg
