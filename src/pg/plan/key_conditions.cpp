#include "pg/plan/key_conditions.hpp"

#include "pg/catalog/images.hpp"
#include "pg/compat.hpp"
#include "pg/plan/unique_conditions.hpp"

extern "C" {
#include "access/nbtree.h"
}

namespace spindle::pg {
namespace {

using Conditions = std::vector<KeyCondition>;

class ConditionFinder {
 public:
  ConditionFinder(const Layout& layout, Index varno, ExpressionWriter& writer)
      : key_(layout.key()), varno_(varno), writer_(writer) {}

  // Adds the conditions that must hold if `clause` does.
  void collect(Node* clause, Conditions& found) {
    if (is_andclause(clause)) {
      for (Node* part : each(reinterpret_cast<BoolExpr*>(clause)->args)) collect(part, found);
    } else if (const auto* test = NODE_AS(OpExpr, clause); test != nullptr && list_length(test->args) == 2) {
      auto* left = static_cast<Node*>(linitial(test->args));
      auto* right = static_cast<Node*>(lsecond(test->args));
      if (!match(left, test->opno, test->inputcollid, right, false, found)) {
        match(right, call([=] { return get_commutator(test->opno); }), test->inputcollid, left, false, found);
      }
    } else if (const auto* list = NODE_AS(ScalarArrayOpExpr, clause); list != nullptr && list->useOr) {
      match(static_cast<Node*>(linitial(list->args)), list->opno, list->inputcollid,
            static_cast<Node*>(lsecond(list->args)), true, found);
    } else if (const auto* rows = NODE_AS(RowCompareExpr, clause)) {
      collect_first_of_row(*rows, found);
    } else if (is_orclause(clause)) {
      choices_.push_back(reinterpret_cast<BoolExpr*>(clause)->args);
    }
  }

  // The conditions that hold anyway, combined with each arm of an OR whose every arm bounds the key.
  std::vector<Conditions> alternatives(const Conditions& common) {
    for (const List* arms : std::exchange(choices_, {})) {
      std::vector<Conditions> found;
      for (Node* arm : each(arms)) {
        collect(arm, found.emplace_back(common));
        if (found.back().size() == common.size()) break;
      }
      if (found.back().size() > common.size()) return found;
    }
    return common.empty() ? std::vector<Conditions>{} : std::vector<Conditions>(1, common);
  }

 private:
  // (a, b) > (x, y) implies a >= x.
  void collect_first_of_row(const RowCompareExpr& rows, Conditions& found) {
    if (!match(static_cast<Node*>(linitial(rows.largs)), linitial_oid(rows.opnos), linitial_oid(rows.inputcollids),
               static_cast<Node*>(linitial(rows.rargs)), false, found)) {
      return;
    }
    StrategyNumber& strategy = found.back().strategy;
    strategy = strategy < BTEqualStrategyNumber ? BTLessEqualStrategyNumber : BTGreaterEqualStrategyNumber;
  }

  bool match(Node* operand, Oid operation, Oid collation, Node* value, bool is_list, Conditions& found) {
    while (auto* relabel = NODE_AS(RelabelType, operand)) operand = as_node(relabel->arg);
    const auto* var = NODE_AS(Var, operand);
    if (var == nullptr || static_cast<Index>(var->varno) != varno_ || var->varlevelsup != 0) return false;
    const auto column = std::ranges::find(key_, var->varattno, &KeyColumn::attribute);
    if (column == key_.end() || collation != column->collation) return false;
    int strategy = 0;
    const Oid compare = call([&] {
      if (operation == InvalidOid || !op_in_opfamily(operation, column->operator_family)) return InvalidOid;
      Oid left = InvalidOid;
      Oid right = InvalidOid;
      get_op_opfamily_properties(operation, column->operator_family, false, &strategy, &left, &right);
      return left == column->operator_type ? get_opfamily_proc(column->operator_family, left, right, BTORDER_PROC)
                                           : InvalidOid;
    });
    if (compare == InvalidOid || (is_list && strategy != BTEqualStrategyNumber) || !writer_.is_constant(value)) {
      return false;
    }
    found.push_back({static_cast<uint16_t>(column - key_.begin()), static_cast<StrategyNumber>(strategy), is_list,
                     compare, writer_.value_of(value)});
    return true;
  }

  const std::vector<KeyColumn>& key_;
  Index varno_;
  ExpressionWriter& writer_;
  std::vector<const List*> choices_;
};

}  // namespace

TableUse describe_use(Oid relid, Index varno, const List* conditions, ExpressionWriter& writer) {
  const LayoutPtr image = image_of(relid);
  ConditionFinder finder{*image, varno, writer};
  Conditions common;
  for (Node* condition : each(conditions)) finder.collect(condition, common);
  TableUse use{relid, RelationName::of(relid), finder.alternatives(common)};
  if (!fixes_key_prefix(use, image->key().size())) use.unique = find_unique_value(relid, varno, conditions, writer);
  return use;
}

bool fixes_key_prefix(const TableUse& use, size_t columns) {
  if (use.alternatives.size() != 1 || columns == 0) return false;
  for (size_t column = 0; column < columns; ++column) {
    if (std::ranges::none_of(use.alternatives.front(), [=](const KeyCondition& each) {
          return each.column == column && each.strategy == BTEqualStrategyNumber && !each.is_list;
        })) {
      return false;
    }
  }
  return true;
}

}  // namespace spindle::pg
