#include "pg/growth/owner.hpp"

#include "pg/base/names.hpp"

namespace spindle::pg {

AsOwner::AsOwner(Relation table) : owner_(table->rd_rel->relowner, SECURITY_RESTRICTED_OPERATION) {
  // An indexed function that calls others by unqualified names must find them as it did when the row was written.
  const std::string schema = quoted_identifier(RelationName::of(RelationGetRelid(table)).schema);
  settings_.set("search_path", fmt::format(R"("$user", public, {}, pg_temp)", schema).c_str());
}

}  // namespace spindle::pg
