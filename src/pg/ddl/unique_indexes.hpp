// Validating unique and exclusion indexes. Each node's build finds the conflicts among its own rows; once all are
// done, the origin looks for those between nodes.
#pragma once

#include "pg/base/sql.hpp"

namespace spindle::pg {

// Throws as a build would. Passes over other indexes, and those that the nodes' own builds have settled.
void validate_unique_indexes(const std::vector<Oid>& indexes);

// The unique indexes that failed builds have left invalid, before a statement that may rebuild them.
class InvalidIndexes {
 public:
  explicit InvalidIndexes(const Node* statement);

  // Those that are valid now.
  [[nodiscard]] std::vector<Oid> mended() const;

 private:
  TextRows names_;  // REINDEX CONCURRENTLY changes the OID.
};

}  // namespace spindle::pg
