// Names of routines, types and collations that another site can look up, whatever the current role may see.
#pragma once

#include <tuple>

#include "pg/base/postgres.hpp"

namespace spindle::pg {

struct ObjectName {
  Oid built_in = InvalidOid;  // The same at every site. Such an object has no name here.
  std::string schema = {};
  std::string name = {};

  static ObjectName of_type(Oid type);
  static ObjectName of_collation(Oid collation);

  [[nodiscard]] bool is_temporary() const { return schema.starts_with("pg_temp_"); }
  // These throw if there is none.
  [[nodiscard]] Oid resolve_type() const;
  [[nodiscard]] Oid resolve_collation() const;

  static auto fields(auto& self) { return std::tie(self.built_in, self.schema, self.name); }
};

struct RoutineName {
  ObjectName name;
  std::vector<ObjectName> parameter_types;

  static RoutineName of(Oid routine);
  [[nodiscard]] Oid resolve() const;

  static auto fields(auto& self) { return std::tie(self.name, self.parameter_types); }
};

}  // namespace spindle::pg
