// Validating new foreign keys.
//
// PostgreSQL validates within ALTER TABLE. But a participant sees only its share of both tables, and at that moment
// the origin's schema is ahead of the others'. So every site skips it, and the origin validates once all are done.
#pragma once

#include "pg/ddl/effects.hpp"

namespace spindle::pg {

// While it lives, the queries with which this statement validates foreign keys find nothing wrong.
class SkippedValidation {
 public:
  explicit SkippedValidation(const Node* statement);

  static void install();

 private:
  static void on_executor_start(QueryDesc* query, int flags);

  // Queries at another depth of triggers are the checks of rows that some function writes meanwhile.
  static inline std::optional<int> trigger_depth_;
  Scoped<std::optional<int>> skipping_;
};

// Does, over the whole tables, what SkippedValidation left out.
void validate_foreign_keys(const Node* statement, const Effects& effects);

}  // namespace spindle::pg
