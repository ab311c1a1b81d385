#include "pg/plan/unique_conditions.hpp"

#include <array>

#include "pg/constraints/constraint_index.hpp"

extern "C" {
#include "access/hash.h"
}

namespace spindle::pg {
namespace {

struct Equality {
  Node* value;
  Oid hash;  // For the value's type, which may differ from the column's.
};

bool is_column(Node* operand, Index varno, AttrNumber attribute) {
  while (auto* relabel = NODE_AS(RelabelType, operand)) operand = as_node(relabel->arg);
  const auto* var = NODE_AS(Var, operand);
  return var != nullptr && static_cast<Index>(var->varno) == varno && var->varlevelsup == 0 &&
         var->varattno == attribute;
}

std::optional<Equality> as_equality(const OpExpr& test, Index varno, const HashedColumn& column,
                                    ExpressionWriter& writer) {
  if (list_length(test.args) != 2 || test.inputcollid != column.collation) return std::nullopt;
  const int side = is_column(static_cast<Node*>(linitial(test.args)), varno, column.attribute) ? 0 : 1;
  auto* value = static_cast<Node*>(list_nth(test.args, 1 - side));
  if (!is_column(static_cast<Node*>(list_nth(test.args, side)), varno, column.attribute)) return std::nullopt;
  const Oid hash = call([&] {
    if (!op_in_opfamily(test.opno, column.family)) return InvalidOid;
    std::array<Oid, 2> types{};
    op_input_types(test.opno, &types[0], &types[1]);
    if (get_opfamily_proc(column.family, types[side], types[side], HASHEXTENDED_PROC) != column.function)
      return InvalidOid;
    return get_opfamily_proc(column.family, types[1 - side], types[1 - side], HASHEXTENDED_PROC);
  });
  return hash != InvalidOid && writer.is_constant(value) ? std::optional{Equality{value, hash}} : std::nullopt;
}

std::optional<Equality> find_equality(const List* conditions, Index varno, const HashedColumn& column,
                                      ExpressionWriter& writer) {
  for (Node* condition : each(conditions)) {
    std::optional<Equality> found;
    if (is_andclause(condition))
      found = find_equality(reinterpret_cast<BoolExpr*>(condition)->args, varno, column, writer);
    if (const auto* test = NODE_AS(OpExpr, condition)) found = as_equality(*test, varno, column, writer);
    if (found) return found;
  }
  return std::nullopt;
}

}  // namespace

std::optional<UniqueValue> find_unique_value(Oid relid, Index varno, const List* conditions, ExpressionWriter& writer) {
  const OpenRelation table{relid, NoLock};
  for (const ConstraintIndexes all = constraint_indexes_of(table.get()); const ConstraintIndexPtr& index : *all) {
    std::vector<Equality> equalities;
    for (const HashedColumn& column : index->hashed) {
      if (const auto found = find_equality(conditions, varno, column, writer)) equalities.push_back(*found);
    }
    if (equalities.empty() || equalities.size() < index->hashed.size()) continue;
    UniqueValue sought{index->id, {}};
    for (size_t i = 0; const auto& [value, hash] : equalities) {
      sought.columns.push_back({writer.value_of(value), hash, index->hashed[i++].collation});
    }
    return sought;
  }
  return std::nullopt;
}

}  // namespace spindle::pg
