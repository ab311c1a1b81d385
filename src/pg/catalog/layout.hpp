// A placement made usable at this site: its key columns looked up, and its bounds turned into values.
#pragma once

#include "core/placement/placement.hpp"
#include "pg/base/handles.hpp"

namespace spindle::pg {

struct KeyColumn {
  AttrNumber attribute;
  Oid type;
  Oid collation;
  Oid operator_family;  // The type's default btree family, which orders the segments.
  Oid operator_type;    // The family's name for the type: text for varchar, anyenum for an enum.
  FmgrInfo* compare;
};

// Immutable. Made for the table's columns as they are, so the cache drops it when they change.
class Layout {
 public:
  Layout(Oid relid, core::Placement placement) : relid_(relid), placement_(std::move(placement)) {}

  [[nodiscard]] const core::Placement& placement() const { return placement_; }
  [[nodiscard]] const std::vector<KeyColumn>& key() const { return resolved().key; }

  // One column of a segment's lower bound. Segment 0 has none.
  [[nodiscard]] NullableDatum bound(size_t segment, size_t column) const {
    return resolved().bounds[(segment - 1) * placement_.key.size() + column];
  }

  // The segment of a row of the table, which must be keyed.
  [[nodiscard]] size_t segment_of(TupleTableSlot* row) const;

  // A row's key, as a segment's bound is written.
  [[nodiscard]] core::Key key_of(TupleTableSlot* row) const;

 private:
  struct Resolved {
    OwnedContext memory;
    std::vector<KeyColumn> key;
    std::vector<NullableDatum> bounds;
  };

  // On first use: most requests need only a stamp, and in the midst of DDL the key may name a column that is gone.
  [[nodiscard]] const Resolved& resolved() const;

  Oid relid_;
  core::Placement placement_;
  mutable std::unique_ptr<Resolved> resolved_;
};

using LayoutPtr = std::shared_ptr<const Layout>;

}  // namespace spindle::pg
