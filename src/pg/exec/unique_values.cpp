#include "pg/exec/unique_values.hpp"

#include "pg/constraints/filters.hpp"

namespace spindle::pg {

std::vector<NodeId> nodes_for(const UniqueValue& sought, const Layout& layout, StepValues values, Timestamp time) {
  uint64_t hash = 0;
  for (const UniqueValue::Column& column : sought.columns) {
    if (values.nulls[column.value]) return {};
    hash = hash_value(hash, column.hash, column.collation, values.values[column.value]);
  }
  return nodes_with_value(sought.index, hash, layout.placement(), time);
}

}  // namespace spindle::pg
