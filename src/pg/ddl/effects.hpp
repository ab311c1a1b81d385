// What a statement does to this site's catalogs, as PostgreSQL reports it object by object.
#pragma once

#include "pg/ddl/reach.hpp"

extern "C" {
#include "catalog/objectaccess.h"
}

namespace spindle::pg {

// Collects while it lives, except while a statement nested in its own collects.
class Effects {
 public:
  Effects() = default;

  static void install();

  [[nodiscard]] bool none() const { return none_; }
  // Whether the first object in a schema that the statement touched, which is its subject, is temporary.
  [[nodiscard]] bool subject_is_temporary() const;

  // New relations of these kinds that are neither temporary nor gone again.
  [[nodiscard]] std::vector<Oid> created(std::initializer_list<char> kinds) const;
  // Of whatever kind. Reads no catalog.
  [[nodiscard]] const std::vector<Oid>& all_created() const { return created_; }
  [[nodiscard]] const std::vector<Oid>& changed_constraints() const { return changed_constraints_; }
  [[nodiscard]] const std::vector<Oid>& truncated() const { return truncated_; }
  // Scalable tables that gained or lost an index or a column, and still exist.
  [[nodiscard]] std::vector<Oid> reshaped_tables() const;

  // The relations made and dropped, by name. Sites with the same schema agree on it, generated names included.
  [[nodiscard]] std::vector<std::string> summary() const;

  // Called just before a column of a scalable table is dropped, by whatever cascade.
  std::function<void(Oid relid, AttrNumber column)> before_column_drop;

 private:
  static void on_access(ObjectAccessType access, Oid catalog, Oid object, int column, void* argument);
  void note(ObjectAccessType access, const ObjectAddress& object);
  void note_dropped_relation(Oid relid, AttrNumber column);

  static inline Effects* current_ = nullptr;
  Scoped<Effects*> collecting_{current_, this};

  bool none_ = true;
  std::optional<ObjectAddress> new_subject_;  // Cannot be looked up until its command ends.
  std::optional<bool> old_subject_is_temporary_;
  std::vector<Oid> created_, changed_constraints_, truncated_, reshaped_;
  std::vector<std::string> dropped_;
};

// After a statement has run: before PostgreSQL 16, a rule ON SELECT makes a view of an empty table.
void forget_table_turned_view(Node* statement);

}  // namespace spindle::pg
