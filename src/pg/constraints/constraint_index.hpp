// The unique and exclusion indexes of a spread table that a node's own index cannot uphold alone.
//
// Each node indexes the rows that it stores. An index *spans nodes* if rows that conflict in it may have different
// keys, and so lie apart. A deferrable one needs the origin in any case, since that is where its recheck is queued.
// An *entry* is the values that a row has in such an index, in the row format.
#pragma once

#include "pg/rows/row_codec.hpp"

namespace spindle::pg {

struct ConstraintIndex {
  Oid table = InvalidOid;
  Oid id = InvalidOid;
  std::string name;
  uint64_t definition = 0;  // A hash of all but the name, which sites change one after another.
  bool spans_nodes = false;
  bool deferrable = false;
  bool exclusion = false;
  bool nulls_conflict = false;
  std::vector<AttrNumber> columns;  // Those that its values and its predicate depend on.
  std::vector<Oid> types;           // Of its values.
  std::optional<RowCodec> codec;

  // None if a NULL keeps the row from conflicting with any other.
  [[nodiscard]] std::optional<std::string> entry_of(const Datum* values, const bool* nulls) const;
};

using ConstraintIndexPtr = std::shared_ptr<const ConstraintIndex>;
using ConstraintIndexes = std::shared_ptr<const std::vector<ConstraintIndexPtr>>;

// Cached. The table is scalable, and the caller has locked it.
ConstraintIndexes constraint_indexes_of(Relation table);
// Null if it is not among them.
ConstraintIndexPtr constraint_index(Relation table, Oid index);

// Whether an UPDATE with this target list must be checked by its origin.
bool needs_check_at_origin(Relation table, List* assignments);

std::vector<Oid> indexes_of(Relation table);

}  // namespace spindle::pg
