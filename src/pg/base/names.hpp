// Names, which are the same at every site, for things whose OIDs are not.
#pragma once

#include <tuple>

#include "pg/base/postgres.hpp"

namespace spindle::pg {

struct RelationName {
  std::string schema;
  std::string name;

  static RelationName of(Oid relid);

  // Finds and locks the relation, whatever the current role may see. Throws if there is none.
  [[nodiscard]] Oid resolve(LOCKMODE lock) const;
  // As SQL: `public."Order"`.
  [[nodiscard]] std::string quoted() const;

  bool operator==(const RelationName&) const = default;
  static auto fields(auto& self) { return std::tie(self.schema, self.name); }
};

std::string quoted_identifier(const std::string& name);
std::string quoted_literal(const std::string& text);

// A text argument of a SQL function.
std::string text_of(Datum value);

}  // namespace spindle::pg
