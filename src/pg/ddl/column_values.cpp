#include "pg/ddl/column_values.hpp"

#include <array>

#include "pg/compat.hpp"

extern "C" {
#include "catalog/heap.h"
#include "catalog/pg_proc.h"
#include "optimizer/optimizer.h"
#include "parser/parse_expr.h"
#include "parser/parse_relation.h"
#include "parser/parse_type.h"
}

namespace spindle::pg {
namespace {

// Whatever these return at one site, they could have returned at another.
constexpr std::array<std::string_view, 7> kAnywhereVolatile{
    "clock_timestamp", "gen_random_uuid", "random", "random_normal", "timeofday", "uuidv4", "uuidv7"};

bool function_depends_on_origin(Oid function, void* /*context*/) {
  const char volatility = func_volatile(function);
  if (volatility == PROVOLATILE_IMMUTABLE) return false;
  if (function >= FirstNormalObjectId) return true;
  const std::string_view name = get_func_name(function);
  if (volatility == PROVOLATILE_VOLATILE) return std::ranges::find(kAnywhereVolatile, name) == kAnywhereVolatile.end();
  // A built-in stable function with arguments, a cast say, depends on them and on settings that travel along.
  return get_func_nargs(function) == 0 || name == "current_setting";
}

bool depends_on_origin(Node* expression, void* context) {
  if (expression == nullptr) return false;
  return IsA(expression, SQLValueFunction) ||
         check_functions_in_node(expression, function_depends_on_origin, context) ||
         compat::walk_expression(expression, depends_on_origin, context);
}

ParseState* parser_for(const char* source) {
  ParseState* parser = call([] { return make_parsestate(nullptr); });
  parser->p_sourcetext = source;
  return parser;
}

bool is_serial(const TypeName* type) {
  constexpr std::array<std::string_view, 6> kNames{"smallserial", "serial2",   "serial",
                                                   "serial4",     "bigserial", "serial8"};
  return list_length(type->names) == 1 && std::ranges::find(kNames, strVal(linitial(type->names))) != kNames.end();
}

// The column's own default, else its domain's, else null.
Node* default_of(const ColumnDef* column, const char* source) {
  ParseState* parser = parser_for(source);
  const Constraint* written = constraint_of(column, CONSTR_DEFAULT);
  Node* raw = written != nullptr ? copy_node(written->raw_expr) : nullptr;
  return call([=] {
    Oid type = InvalidOid;
    int32 modifier = -1;
    typenameTypeIdAndMod(parser, column->typeName, &type, &modifier);
    return raw != nullptr ? cookDefault(parser, raw, type, modifier, column->colname, '\0') : get_typdefault(type);
  });
}

std::optional<std::string> evaluate_as_text(Node* expression) {
  const NullableDatum result = call([=] {
    EState* executor = CreateExecutorState();  // Freed with the statement's memory, where the value lies too.
    NullableDatum value{};
    value.value = ExecEvalExpr(ExecPrepareExpr(reinterpret_cast<Expr*>(expression), executor),
                               GetPerTupleExprContext(executor), &value.isnull);
    return value;
  });
  if (result.isnull) return std::nullopt;
  const SettingScope exact;
  exact.set("datestyle", "ISO");
  exact.set("extra_float_digits", "3");
  return call([=] {
    Oid output = InvalidOid;
    bool varlena = false;
    getTypeOutputInfo(exprType(expression), &output, &varlena);
    return OidOutputFunctionCall(output, result.value);
  });
}

void plan_new_column(const ColumnDef* column, int command, const char* source, ColumnValues& values) {
  if (is_serial(column->typeName) || constraint_of(column, CONSTR_IDENTITY) != nullptr) {
    values.need_origin = true;
    return;
  }
  if (constraint_of(column, CONSTR_GENERATED) != nullptr) return;
  Node* expression = default_of(column, source);
  if (!call([=] { return depends_on_origin(expression, nullptr); })) return;
  const bool from_domain = constraint_of(column, CONSTR_DEFAULT) == nullptr;
  if (from_domain || call([=] { return contain_volatile_functions(expression); })) {
    values.need_origin = true;
  } else {
    values.fixed_defaults.push_back({command, evaluate_as_text(expression)});
  }
}

bool conversion_depends_on_origin(const ColumnDef* column, Oid relid, const char* source) {
  if (column->raw_default == nullptr) return false;
  const OpenRelation table{relid, NoLock};
  ParseState* parser = parser_for(source);
  Node* raw = copy_node(column->raw_default);
  return call([&] {
    addNSItemToQuery(parser, addRangeTableEntryForRelation(parser, table.get(), AccessShareLock, nullptr, false, true),
                     false, true, true);
    return depends_on_origin(transformExpr(parser, raw, EXPR_KIND_ALTER_COL_TRANSFORM), nullptr);
  });
}

Node* make_literal(const std::optional<std::string>& value) {
  A_Const* literal = makeNode(A_Const);
  literal->location = -1;
  literal->isnull = !value;
  if (value) literal->val.sval = *makeString(pstrdup(value->c_str()));
  return as_node(literal);
}

}  // namespace

ColumnValues plan_column_values(const AlterTableStmt* statement, Oid relid, const char* source) {
  ColumnValues values;
  for (int position = 0; const AlterTableCmd* command : each<AlterTableCmd>(statement->cmds)) {
    const auto* column = NODE_AS(ColumnDef, command->def);
    if (command->subtype == AT_AddColumn) {
      const bool skipped = command->missing_ok && call([=] { return get_attnum(relid, column->colname); }) != 0;
      if (!skipped) plan_new_column(column, position, source, values);
    } else if (command->subtype == AT_AlterColumnType && conversion_depends_on_origin(column, relid, source)) {
      values.need_origin = true;
    }
    ++position;
  }
  return values;
}

void fix_defaults(AlterTableStmt* statement, std::span<const FixedDefault> defaults) {
  // From the last, so that positions hold while commands are inserted.
  for (auto fixed = defaults.rbegin(); fixed != defaults.rend(); ++fixed) {
    const auto* column = castNode(ColumnDef, list_nth_node(AlterTableCmd, statement->cmds, fixed->command)->def);
    Constraint* written = constraint_of(column, CONSTR_DEFAULT);
    call([&] {
      AlterTableCmd* restore = makeNode(AlterTableCmd);
      restore->subtype = AT_ColumnDefault;
      restore->name = column->colname;
      restore->def = std::exchange(written->raw_expr, make_literal(fixed->value));
      statement->cmds = list_insert_nth(statement->cmds, fixed->command + 1, restore);
    });
  }
}

Constraint* constraint_of(const ColumnDef* column, ConstrType type) {
  for (Constraint* constraint : each<Constraint>(column->constraints)) {
    if (constraint->contype == type) return constraint;
  }
  return nullptr;
}

}  // namespace spindle::pg
