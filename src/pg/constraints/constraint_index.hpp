// The unique and exclusion indexes of a spread table that a node's own index cannot uphold alone.
//
// Each node indexes the rows that it stores. An index *spans nodes* if rows that conflict in it may have different
// keys, and so lie apart. A deferrable one needs the origin in any case, since that is where its recheck is queued.
// An *entry* is the values that a row has in such an index, in the row format.
#pragma once

#include <array>

#include "pg/rows/row_codec.hpp"

namespace spindle::pg {

struct IndexValues {
  std::array<Datum, INDEX_MAX_KEYS> values{};
  std::array<bool, INDEX_MAX_KEYS> nulls{};
};

// How one site names an index to another. They change names one after another, so it has a hash of all the rest too.
struct IndexName {
  std::string name;
  uint64_t definition = 0;

  static auto fields(auto& self) { return std::tie(self.name, self.definition); }
};

struct HashedColumn {
  AttrNumber attribute;
  Oid collation;
  Oid family;  // The type's default hash family.
  Oid function;
};

struct ConstraintIndex {
  Oid table = InvalidOid;
  Oid id = InvalidOid;
  std::string name;
  uint64_t definition = 0;
  bool spans_nodes = false;
  bool deferrable = false;
  bool exclusion = false;
  bool nulls_conflict = false;
  std::vector<AttrNumber> columns;  // Those that its values and its predicate depend on.
  std::vector<Oid> types;           // Of its values.
  std::optional<RowCodec> codec;
  std::vector<HashedColumn> hashed;  // All its columns if it can have value filters (filters.hpp), or else none.

  [[nodiscard]] IndexName name_elsewhere() const { return {name, definition}; }
  // Allocates in the current memory context.
  [[nodiscard]] IndexValues decode(std::string_view entry) const;
  // None if a NULL keeps the row from conflicting with any other.
  [[nodiscard]] std::optional<std::string> entry_of(const Datum* values, const bool* nulls) const;
};

using ConstraintIndexPtr = std::shared_ptr<const ConstraintIndex>;
using ConstraintIndexes = std::shared_ptr<const std::vector<ConstraintIndexPtr>>;

// Cached. The table is scalable, and the caller has locked it.
ConstraintIndexes constraint_indexes_of(Relation table);
// Null if it is not among them.
ConstraintIndexPtr constraint_index(Relation table, Oid index);
// Null while CREATE INDEX CONCURRENTLY has yet to reach this node, or DROP INDEX CONCURRENTLY has passed it.
ConstraintIndexPtr counterpart(Relation table, const IndexName& name);

// Whether an UPDATE with this target list must be checked by its origin.
bool needs_check_at_origin(Relation table, List* assignments);

std::vector<Oid> indexes_of(Relation table);

}  // namespace spindle::pg
