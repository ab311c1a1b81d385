#include "pg/exec/step_footprint.hpp"

#include "pg/catalog/images.hpp"
#include "pg/reads/bounds.hpp"
#include "pg/serializable/tracking.hpp"

namespace spindle::pg {
namespace {

Oid value_type(const KeyCondition& condition) {
  return call([&] {
    Oid* types = nullptr;
    int count = 0;
    get_func_signature(condition.compare, &types, &count);
    return types[1];
  });
}

core::RowSet rows_wanted(const TableUse& table, StepValues values) {
  const LayoutPtr layout = image_of(table.relid);
  if (table.alternatives.empty() || !layout->placement().keyed()) return core::RowSet::all();
  core::RowSet wanted = core::RowSet::none();
  for (const auto& conditions : table.alternatives) {
    core::RowSet rows = core::RowSet::all();
    for (const KeyCondition& condition : conditions) {
      const NullableDatum value{values.values[condition.value], values.nulls[condition.value]};
      rows.intersect(rows_meeting(table.relid, {layout->key().at(condition.column).attribute, condition.strategy,
                                                value_type(condition), value, condition.is_list}));
    }
    wanted.unite(rows);
  }
  return wanted;
}

}  // namespace

void note_step(const Step& step, StepValues values, std::span<const NodeId> nodes) {
  if (!is_tracking()) return;
  for (const TableUse& table : step.tables) note_read(table.relid, rows_wanted(table, values), nodes);
}

}  // namespace spindle::pg
