#include "pg/ddl/query_results.hpp"

#include "pg/base/names.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/compat.hpp"
#include "pg/ddl/event_triggers.hpp"
#include "pg/ddl/key_upkeep.hpp"
#include "pg/ddl/locking.hpp"
#include "pg/ddl/replay.hpp"
#include "pg/ddl/truncate.hpp"
#include "pg/growth/registration.hpp"
#include "pg/remote/placements.hpp"
#include "pg/remote/service.hpp"

extern "C" {
#include "commands/matview.h"
#include "commands/tablecmds.h"
#include "storage/proc.h"
}

namespace spindle::pg {
namespace {

// The query may name parameters, prepared statements and temporary tables, which other sites lack.
constexpr const char* kTableDefinition = R"(
  SELECT format('CREATE %s TABLE %s (%s) USING %I %s %s',
    CASE c.relpersistence WHEN 'u' THEN 'UNLOGGED' END, c.oid::regclass,
    (SELECT string_agg(format('%I %s %s %s %s', attname, format_type(atttypid, atttypmod),
                              'COLLATE ' || nullif(attcollation, 0)::regcollation, 'CONSTRAINT ' || quote_ident(conname),
                              CASE WHEN attnotnull THEN 'NOT NULL' END), ', ' ORDER BY attnum)
     FROM pg_attribute LEFT JOIN pg_constraint ON conrelid = attrelid AND contype = 'n' AND conkey[1] = attnum
     WHERE attrelid = c.oid AND attnum > 0),
    (SELECT amname FROM pg_am WHERE oid = c.relam),
    (SELECT 'WITH (' || string_agg(format('%s%I = %L', prefix, option_name, option_value), ', ') || ')'
     FROM (VALUES (c.oid, ''), (c.reltoastrelid, 'toast.')) part(id, prefix) JOIN pg_class p ON p.oid = id,
          pg_options_to_table(p.reloptions)),
    (SELECT 'TABLESPACE ' || quote_ident(spcname) FROM pg_tablespace WHERE oid = c.reltablespace))
  FROM pg_class c WHERE c.oid = $1::oid)";

const Service kEmptyView{"ddl.empty_view", [](core::Reader& request, core::Writer&) {
                           const Oid relid = request.get<RelationName>().resolve(AccessExclusiveLock);
                           const bool populated = request.get<bool>();
                           discard_stored_rows(relid);
                           const OpenRelation view{relid, NoLock};
                           call([&] { SetMatViewPopulatedState(view.get(), populated); });
                         }};

bool is_populated(Oid view) {
  return OpenRelation { view, NoLock } -> rd_rel->relispopulated;
}

void empty_view_elsewhere(Oid view) {
  kEmptyView.call_each(hold_other_nodes(), core::encode(RelationName::of(view), is_populated(view)));
}

void share_table(Oid table, const Effects& effects) {
  Replay creation{.sql = run_sql_as_site(kTableDefinition, {std::to_string(table)})[0][0].value_or(""),
                  .settings = {{"search_path", "pg_catalog"}, {"default_tablespace", ""}}};
  creation.run_elsewhere(effects);
  register_table(table);
  if (core::Placement placement = latest_placement(table); !placement.wholly_at(this_node())) {
    placement.segments = {{{}, this_node()}};
    republish(table, std::move(placement));
    hand_over_if_client(table);
  }
}

void share_new_relation(const Statement& statement, const Effects& effects) {
  for (const Oid table : effects.created({RELKIND_RELATION})) share_table(table, effects);
  for (const Oid view : effects.created({RELKIND_MATVIEW})) {
    Replay::of(statement, {}).run_elsewhere(effects);
    empty_view_elsewhere(view);
    register_table(view);
  }
}

// A query waits for rows as long as its user allows, and is not run again for that.
void run_patiently(const Statement& statement, Node* tree, int lock_timeout_ms) {
  const Scoped patience{LockTimeout, lock_timeout_ms};
  statement.run_as_subcommand(tree);
}

void refresh_once(const Statement& statement) {
  auto* refresh = castNode(RefreshMatViewStmt, copy_node(statement.tree()));
  const Oid view =
      call([=] { return RangeVarGetRelidExtended(refresh->relation, ExclusiveLock, 0, compat::kMayRefresh, nullptr); });
  const bool is_view = call([=] { return get_rel_relkind(view); }) == RELKIND_MATVIEW;
  // CONCURRENTLY applies the differences with ordinary statements, which reach the rows wherever they are.
  if (is_view && refresh->concurrent && storage_of(view) == Storage::kSpread)
    lock_everywhere({&view, 1}, ExclusiveLock);
  if (!is_view || storage_of(view) == Storage::kOrdinary || refresh->concurrent) {
    return statement.run_as_subcommand(as_node(refresh));
  }
  lock_everywhere({&view, 1}, AccessExclusiveLock);
  statement.run_as_subcommand(as_node(refresh));
  empty_view_elsewhere(view);
  core::Placement placement = latest_placement(view);
  placement.home = this_node();
  placement.segments = {{{}, this_node()}};
  republish(view, std::move(placement));
  set_plain(view, true);  // Refreshed rows are frozen, so every snapshot sees them.
}

}  // namespace

bool only_copies_own_columns(Node* tree) {
  const auto* create = NODE_AS(CreateStmt, tree);
  if (create == nullptr || list_length(create->tableElts) != 1 || create->inhRelations != NIL ||
      create->partspec != nullptr) {
    return false;
  }
  auto* element = static_cast<Node*>(linitial(create->tableElts));
  const auto* like = NODE_AS(TableLikeClause, element);
  return like != nullptr && like->options == 0 && is_own_relation(find_relation(like->relation));
}

void create_from_query(const Statement& statement) {
  if (IsA(statement.tree(), ExplainStmt)) {  // Its output cannot be taken back, so it has one attempt.
    const Effects effects;
    statement.run();
    return share_new_relation(statement, effects);
  }
  fire_start_triggers(statement.tree());
  const int lock_timeout_ms = LockTimeout;
  retry_until_unblocked(statement.tree(), [&] {
    with_end_triggers(statement.tree(), [&] {
      const Effects effects;
      run_patiently(statement, statement.tree(), lock_timeout_ms);
      share_new_relation(statement, effects);
    });
  });
}

void refresh_materialized_view(const Statement& statement) {
  fire_start_triggers(statement.tree());
  retry_until_unblocked(statement.tree(),
                        [&] { with_end_triggers(statement.tree(), [&] { refresh_once(statement); }); });
}

}  // namespace spindle::pg
