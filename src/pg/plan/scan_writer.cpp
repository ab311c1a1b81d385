#include "pg/plan/scan_writer.hpp"

#include "pg/catalog/images.hpp"
#include "pg/compat.hpp"
#include "pg/exec/site_scan.hpp"
#include "pg/plan/key_conditions.hpp"

extern "C" {
#include "optimizer/clauses.h"
#include "optimizer/restrictinfo.h"
#include "utils/fmgroids.h"
}

namespace spindle::pg {
namespace {

constexpr std::string_view kAlias = "r1";

std::string clause(const char* keyword, const std::vector<std::string>& parts, std::string_view separator = ", ") {
  return parts.empty() ? "" : fmt::format(" {} {}", keyword, fmt::join(parts, separator));
}

}  // namespace

ScanWriter::ScanWriter(PlannerInfo* root, RelOptInfo* table, const List* restrictions)
    : table_(table),
      relid_(root->simple_rte_array[table->relid]->relid),
      is_only_table_(bms_equal(table->relids, root->all_baserels)) {
  if (const TableSampleClause* sample = root->simple_rte_array[table->relid]->tablesample) sample_by(*sample);
  for (RestrictInfo* restriction : each<RestrictInfo>(restrictions)) {
    if (restriction->pseudoconstant) continue;  // PostgreSQL tests these above the scan.
    // A condition that could leak must not see rows before row security has.
    const bool safe = restriction_is_securely_promotable(restriction, table);
    const auto sql = safe ? write(as_node(restriction->clause)) : std::nullopt;
    if (sql) conditions_.push_back(sql->text);
    List*& list = sql ? sent_ : kept_;
    list = call([&] { return lappend(list, restriction->clause); });
  }
}

// The built-in methods take a share of the rows, so the nodes' samples together are a sample of the table.
void ScanWriter::sample_by(const TableSampleClause& sample) {
  const bool takes_share = sample.tsmhandler == F_BERNOULLI || sample.tsmhandler == F_SYSTEM;
  if (!takes_share) throw unsupported("a sampling method other than SYSTEM or BERNOULLI");
  const auto argument = [this](Node* value) {
    const auto sql = write(value);
    if (!sql) throw unsupported("a volatile or correlated argument of TABLESAMPLE");
    return sql->text;
  };
  sample_ = fmt::format(" TABLESAMPLE {} ({})", sample.tsmhandler == F_BERNOULLI ? "BERNOULLI" : "SYSTEM",
                        argument(static_cast<Node*>(linitial(sample.args))));
  if (sample.repeatable != nullptr) sample_ += fmt::format(" REPEATABLE ({})", argument(as_node(sample.repeatable)));
}

MaybeSql ScanWriter::write_column(const Var* column) {
  if (column->varattno <= 0) return std::nullopt;
  return Sql{write_column_name(kAlias, relid_, column->varattno), column->varcollid};
}

uint32_t ScanWriter::add_column(std::string text, Oid type, AttrNumber target) {
  const auto same = std::ranges::find(columns_, text);
  if (target == InvalidAttrNumber && same != columns_.end()) return same - columns_.begin();
  columns_.push_back(std::move(text));
  step_.columns.push_back({type, target});
  return columns_.size() - 1;
}

std::optional<uint32_t> ScanWriter::select(Node* value, AttrNumber target) {
  auto sql = write_value(value);
  if (!sql) return std::nullopt;
  return add_column(std::move(sql->text), exprType(value), target);
}

void ScanWriter::select_attribute(AttrNumber attribute) {
  add_column(write_column_name(kAlias, relid_, attribute), call([&] { return get_atttype(relid_, attribute); }),
             attribute);
}

// An expression may fail, or reveal a value, on a row that a join or a kept condition was to remove first.
bool ScanWriter::may_compute_early(Node* value) const {
  while (auto* label = NODE_AS(RelabelType, value)) value = as_node(label->arg);
  return IsA(value, Var) || (is_only_table_ && kept_ == NIL && !call([=] { return contain_agg_clause(value); }));
}

bool ScanWriter::add_sort_key(const PathKey* key) {
  const EquivalenceClass* equals = key->pk_eclass;
  if (equals->ec_has_volatile) return false;
  for (const EquivalenceMember* member : each<EquivalenceMember>(equals->ec_members)) {
    if (!bms_equal(member->em_relids, table_->relids)) continue;
    Node* value = as_node(member->em_expr);
    if (!may_compute_early(value)) continue;
    // The planner labels an enum anyenum, and so on.
    if (auto* label = NODE_AS(RelabelType, value); label != nullptr && IsPolymorphicType(label->resulttype)) {
      value = as_node(label->arg);
    }
    const Oid less = call([&] { return compat::sort_operator(key, member->em_datatype); });
    const auto direction = write_direction(exprType(value), less, key->pk_nulls_first);
    if (!direction || exprCollation(value) != equals->ec_collation) continue;
    if (const auto column = select(value, InvalidAttrNumber)) {
      order_.push_back(fmt::format("{}{}", *column + 1, *direction));
      step_.order.push_back({*column, less, equals->ec_collation, key->pk_nulls_first});
      return true;
    }
  }
  return false;
}

bool ScanWriter::order_by(const List* path_keys) {
  for (const PathKey* key : each<PathKey>(path_keys)) {
    if (!add_sort_key(key)) return false;
  }
  return true;
}

bool ScanWriter::group_by(Node* value, AttrNumber target) {
  const auto column = is_constant(value) ? std::nullopt : select(value, target);
  if (column) groups_.push_back(std::to_string(*column + 1));
  return column.has_value();
}

bool ScanWriter::limit_to(Node* count, Node* offset) {
  if (!is_constant(count) || (offset != nullptr && !is_constant(offset))) return false;
  const auto rows = write(count);
  const auto skipped = offset != nullptr ? write(offset) : MaybeSql{Sql{}};
  if (!rows || !skipped) return false;
  // Any site may hold the rows to be skipped. A null count, like a sum too large, becomes no limit.
  limit_ = offset == nullptr
               ? " LIMIT " + rows->text
               : fmt::format(" LIMIT LEAST({}::numeric + COALESCE({}, 0), {})", rows->text, skipped->text, INT64_MAX);
  return true;
}

size_t ScanWriter::likely_node_count() {
  const TableUse use = describe_use(relid_, table_->relid, sent_, *this);
  if (use.unique || fixes_key_prefix(use, 1)) return 1;
  return image_of(relid_)->placement().nodes().size();
}

CustomScan* ScanWriter::make_plan(bool partial_aggregates) {
  finish(step_,
         fmt::format("SELECT {} FROM ONLY {} {}{}{}{}{}{}", fmt::join(columns_, ", "),
                     RelationName::of(relid_).quoted(), kAlias, sample_, clause("WHERE", conditions_, " AND "),
                     clause("GROUP BY", groups_), clause("ORDER BY", order_), limit_),
         partial_aggregates);
  step_.tables = {describe_use(relid_, table_->relid, call([this] { return list_concat_copy(sent_, kept_); }), *this)};
  return make_site_scan(step_, values(), partial_aggregates ? NIL : sent_);
}

}  // namespace spindle::pg
