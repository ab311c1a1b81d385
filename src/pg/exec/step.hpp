// A step is a statement that sites run on the rows they store, and what the origin needs to know to send it:
//
//   SELECT r1.id, r1.total FROM ONLY public.orders r1 WHERE (r1.id >= $1) ORDER BY 2 LIMIT $2
//
// The planner writes steps, in restricted SQL with every constant a parameter. The origin has checked privileges
// and added row security, so a site does neither. Which sites run a step is decided each time it runs.
#pragma once

#include <tuple>

#include "pg/base/error.hpp"
#include "pg/base/names.hpp"

namespace spindle::pg {

// A parameter that the origin could not compute. A site raises the error if a row needs it.
struct FailedValue {
  uint32_t position = 0;
  Error error;

  static auto fields(auto& self) { return std::tie(self.position, self.error); }
};

// What a site prepares. Its bytes are the key of the site's cache.
struct StepStatement {
  std::string sql;
  std::vector<std::string> parameter_types;
  bool partial_aggregates = false;  // Return the aggregates' states, for the origin to combine.
  bool for_one_row = false;         // Of its only table: the one whose ctid is the last parameter.
  std::vector<FailedValue> failures = {};

  static auto fields(auto& self) {
    return std::tie(self.sql, self.parameter_types, self.partial_aggregates, self.for_one_row, self.failures);
  }
};

// `key column <strategy> value`, or `key column = ANY (value)`.
struct KeyCondition {
  uint16_t column = 0;  // Position in the key.
  StrategyNumber strategy = InvalidStrategy;
  bool is_list = false;
  Oid compare = InvalidOid;  // Orders a key column against the value, whose type may differ.
  uint32_t value = 0;        // Position among the step's values.

  static auto fields(auto& self) {
    return std::tie(self.column, self.strategy, self.is_list, self.compare, self.value);
  }
};

// `column = value` for every column of a unique index.
struct UniqueValue {
  struct Column {
    uint32_t value = 0;
    Oid hash = InvalidOid;
    Oid collation = InvalidOid;

    static auto fields(auto& self) { return std::tie(self.value, self.hash, self.collation); }
  };
  Oid index = InvalidOid;
  std::vector<Column> columns;

  static auto fields(auto& self) { return std::tie(self.index, self.columns); }
};

struct TableUse {
  Oid relid = InvalidOid;
  RelationName name;
  // Every row that matters meets all the conditions of one alternative. Without any, all rows matter.
  std::vector<std::vector<KeyCondition>> alternatives;
  std::optional<UniqueValue> unique = {};  // They meet this too.

  static auto fields(auto& self) { return std::tie(self.relid, self.name, self.alternatives, self.unique); }
};

enum class Access : uint8_t {
  kRead,
  kReadToWrite,  // The origin will lock or change the rows, so they must not move.
  kWrite,        // The step itself locks or changes them.
};

struct SortKey {
  uint32_t column = 0;
  Oid less = InvalidOid;
  Oid collation = InvalidOid;
  bool nulls_first = false;

  static auto fields(auto& self) { return std::tie(self.column, self.less, self.collation, self.nulls_first); }
};

struct StepColumn {
  Oid type = InvalidOid;
  // Where it goes in the scan's row: an attribute, a system column, or nowhere if it is only sorted by.
  AttrNumber target = InvalidAttrNumber;

  static auto fields(auto& self) { return std::tie(self.type, self.target); }
};

struct Step {
  std::string statement;  // An encoded StepStatement.
  std::vector<TableUse> tables;
  Access access = Access::kRead;
  std::vector<Oid> parameter_types;  // The first values are parameters; the rest serve only key conditions.
  std::vector<StepColumn> columns;
  std::vector<SortKey> order;    // Each site's rows come in this order, and are merged.
  bool needs_one_node = false;   // It joins or aggregates, so it is right only if one node has all its rows.
  bool whole_statement = false;  // The statement reads nothing else.
  bool wants_few_rows = false;
  bool has_whole_rows = false;

  static auto fields(auto& self) {
    return std::tie(self.statement, self.tables, self.access, self.parameter_types, self.columns, self.order,
                    self.needs_one_node, self.whole_statement, self.wants_few_rows, self.has_whole_rows);
  }
};

}  // namespace spindle::pg
