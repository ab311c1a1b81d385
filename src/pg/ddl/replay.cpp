#include "pg/ddl/replay.hpp"

#include <fmt/ranges.h>

#include <array>
#include <ranges>

#include "pg/ddl/foreign_keys.hpp"
#include "pg/ddl/locking.hpp"
#include "pg/ddl/session_user.hpp"
#include "pg/remote/service.hpp"

extern "C" {
#include "parser/analyze.h"
#include "parser/parser.h"
#include "utils/acl.h"
}

namespace spindle::pg {
namespace {

bool replaying = false;

// Those that this major version lacks are skipped.
constexpr std::array kCarriedSettings{"allow_system_table_mods",
                                      "array_nulls",
                                      "backslash_quote",
                                      "bytea_output",
                                      "createrole_self_grant",
                                      "datestyle",
                                      "deadlock_timeout",
                                      "default_statistics_target",
                                      "default_table_access_method",
                                      "default_tablespace",
                                      "default_text_search_config",
                                      "default_toast_compression",
                                      "extra_float_digits",
                                      "icu_validation_level",
                                      "intervalstyle",
                                      "lc_monetary",
                                      "lc_numeric",
                                      "lc_time",
                                      "lock_timeout",
                                      "maintenance_work_mem",
                                      "max_parallel_maintenance_workers",
                                      "password_encryption",
                                      "search_path",
                                      "standard_conforming_strings",
                                      "timezone",
                                      "timezone_abbreviations",
                                      "transform_null_equals",
                                      "xmlbinary",
                                      "xmloption"};

// The SET clauses of a function, a role or a database.
std::vector<const VariableSetStmt*> set_clauses(Node* tree) {
  if (const auto* stmt = NODE_AS(AlterRoleSetStmt, tree)) return {stmt->setstmt};
  if (const auto* stmt = NODE_AS(AlterDatabaseSetStmt, tree)) return {stmt->setstmt};
  const List* options = NIL;
  if (const auto* stmt = NODE_AS(CreateFunctionStmt, tree)) options = stmt->options;
  if (const auto* stmt = NODE_AS(AlterFunctionStmt, tree)) options = stmt->actions;
  std::vector<const VariableSetStmt*> clauses;
  for (const DefElem* option : each<DefElem>(options)) {
    if (const auto* clause = NODE_AS(VariableSetStmt, option->arg)) clauses.push_back(clause);
  }
  return clauses;
}

// Null if there is nothing to do at this site.
Node* adapt(Node* tree, const Replay& replay) {
  for (const int position : std::ranges::reverse_view{replay.omitted_objects}) {
    List** objects = object_list(tree);
    *objects = list_delete_nth_cell(*objects, position);
  }
  make_transactional(tree);
  if (auto* stmt = NODE_AS(AlterTableStmt, tree)) fix_defaults(stmt, replay.fixed_defaults);
  if (auto* stmt = NODE_AS(CreateTableAsStmt, tree)) stmt->into->skipData = true;
  if (auto* stmt = NODE_AS(DropStmt, tree); stmt != nullptr && stmt->removeType == OBJECT_INDEX) {
    stmt->missing_ok = true;
  }
  // Roles belong to the server, where another scalable database may have made or dropped this one already.
  if (auto* stmt = NODE_AS(DropRoleStmt, tree)) stmt->missing_ok = true;
  // Anyone else would gain the powers that the role has here.
  if (const auto* stmt = NODE_AS(CreateRoleStmt, tree); stmt != nullptr && call(superuser)) {
    if (call([=] { return get_role_oid(stmt->role, true); }) != InvalidOid) return nullptr;
  }
  return tree;
}

void execute(RawStmt* parsed, const char* sql) {
  call([=] {
    PushActiveSnapshot(GetTransactionSnapshot());
    PlannedStmt* planned = makeNode(PlannedStmt);
    planned->commandType = CMD_UTILITY;
    planned->utilityStmt = parse_analyze_fixedparams(parsed, sql, nullptr, 0, nullptr)->utilityStmt;
    planned->stmt_location = parsed->stmt_location;
    planned->stmt_len = parsed->stmt_len;
    ProcessUtility(planned, sql, false, PROCESS_UTILITY_QUERY, nullptr, nullptr, None_Receiver, nullptr);
    PopActiveSnapshot();
  });
}

void serve_replay(core::Reader& request, core::Writer& reply) {
  const auto replay = request.get<Replay>();
  const SettingScope scope;
  // The origin has given the notices, and checked function bodies against its temporary tables too.
  scope.set("client_min_messages", "error");
  scope.set("check_function_bodies", "off");
  for (const Setting& setting : replay.settings) scope.set(setting.name.c_str(), setting.value.c_str());

  auto* parsed = call([&] { return linitial_node(RawStmt, raw_parser(replay.sql.c_str(), RAW_PARSE_DEFAULT)); });
  parsed->stmt = adapt(without_explain(parsed->stmt), replay);
  const Effects effects;
  if (parsed->stmt != nullptr) {
    const Scoped as_replay{replaying, true};
    const SkippedValidation skipped{parsed->stmt};
    // The guard against SET ROLE also refuses to store that setting. These two run no user's code, so need no guard.
    if (IsA(parsed->stmt, AlterRoleSetStmt) || IsA(parsed->stmt, AlterDatabaseSetStmt)) {
      SetUserIdAndSecContext(GetUserId(), 0);
    }
    execute(parsed, replay.sql.c_str());
    forget_table_turned_view(parsed->stmt);
  }
  // A cascade may have dropped some session's temporary view. That must not keep this transaction from preparing.
  MyXactFlags &= ~XACT_FLAGS_ACCESSEDTEMPNAMESPACE;
  reply.put(effects.summary());
}

const Service kReplay{"ddl.replay", serve_replay};

std::string describe(const std::vector<std::string>& summary) {
  return summary.empty() ? "creates and drops nothing" : fmt::format("{}", fmt::join(summary, ", "));
}

}  // namespace

std::vector<Setting> settings_for(Node* tree) {
  std::vector<const char*> names{kCarriedSettings.begin(), kCarriedSettings.end()};
  for (const VariableSetStmt* clause : set_clauses(tree)) {
    if (clause->kind == VAR_SET_CURRENT) names.push_back(clause->name);
  }
  std::vector<Setting> found;
  for (const char* name : names) {
    if (const char* value = call([=] { return GetConfigOption(name, true, false); })) found.push_back({name, value});
  }
  return found;
}

Replay Replay::of(const Statement& statement, const Reach& reach) {
  return {.sql = spell_out_session_user(statement.text()),
          .settings = settings_for(statement.tree()),
          .omitted_objects = reach.own_objects};
}

void Replay::run_elsewhere(const Effects& effects_here) const {
  const std::vector<NodeId> nodes = hold_other_nodes();
  const std::vector<std::string> expected = effects_here.summary();
  const std::vector<std::string> replies = kReplay.call_each(nodes, core::encode(*this));
  for (size_t i = 0; i < nodes.size(); ++i) {
    const auto actual = core::decode<std::vector<std::string>>(replies[i]);
    if (actual == expected) continue;
    throw Error{ERRCODE_T_R_SERIALIZATION_FAILURE,
                fmt::format("the schema differs at node \"{}\"", node_entry(nodes[i]).name)}
        .detail(fmt::format("Here the statement {}. There it {}.", describe(expected), describe(actual)))
        .hint("If another schema change was just committing, try again.");
  }
  catch_up_command_counter();
}

bool is_replaying() { return replaying; }

}  // namespace spindle::pg
