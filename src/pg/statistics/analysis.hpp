// Statistics of whole tables, in every node's pg_class, pg_statistic and pg_statistic_ext_data.
//
// A node still plans well for its own rows: PostgreSQL takes from pg_class only the rows per page, and multiplies them
// by the pages that it finds. Correlations are those within the nodes, which is where index scans run.
//
// These check no privileges. They run in the caller's transaction, and need every node.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

struct Analysis {
  std::vector<std::string> columns;  // None stands for all.
  bool only_size = false;            // Just the numbers of rows and pages, as VACUUM leaves them.
  bool skip_if_locked = false;
};

// Keeps a table from being dropped. False if it is gone, or if that would take a wait and it may not.
bool hold_table(Oid relid, bool may_wait);

// Of a partitioned table or a parent, this analyzes the tree, whose members are best analyzed first.
void analyze_whole_table(Oid relid, const Analysis& analysis);

// For background work: does nothing if a node is down or a lock is in the way.
void analyze_if_possible(Oid relid, bool only_size = false);

}  // namespace spindle::pg
