// Finds the versions of the rows that lie in some boxes, whatever snapshot they are visible to.
#pragma once

#include "core/reads/row_set.hpp"
#include "pg/base/handles.hpp"

namespace spindle::pg {

class VersionSearch {
 public:
  // Plain C, as in `call`.
  using Filter = std::function<bool(TupleTableSlot* version)>;
  using Visitor = std::function<void(TupleTableSlot* version)>;

  // An index that is newer than a snapshot may lack rows that it sees. `oldest` is the oldest that matters, if any.
  VersionSearch(Relation table, Snapshot oldest);

  // Visits those that pass the filter, some perhaps twice. Returns false if it gave up after `most` versions.
  bool run(std::span<const core::Box> boxes, const Filter& filter, const Visitor& visit, size_t most = SIZE_MAX);

 private:
  using Keys = std::vector<ScanKeyData>;

  struct Index {
    Oid id = InvalidOid;
    std::vector<AttrNumber> columns;  // The leading ones that it orders as their types do.
  };

  struct Path {
    Oid index = InvalidOid;
    Keys keys;
  };

  [[nodiscard]] Path best_path(const Keys& box) const;
  bool scan(Path path, std::span<Keys> wanted, const Filter& filter, const Visitor& visit);

  Relation table_;
  std::vector<Index> indexes_;
  OwnedContext row_memory_;
  size_t versions_left_ = 0;
};

}  // namespace spindle::pg
