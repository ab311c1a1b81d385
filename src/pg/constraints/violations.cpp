#include "pg/constraints/violations.hpp"

namespace spindle::pg {
namespace {

// `(a, b)=(1, 2)`, or null.
const char* describe(const ConstraintIndex& index, std::string_view entry) {
  IndexValues decoded = index.decode(entry);
  const OpenRelation relation{index.id, AccessShareLock};
  return call([&] { return BuildIndexValueDescription(relation.get(), decoded.values.data(), decoded.nulls.data()); });
}

Error error_about(const ConstraintIndex& index, const std::string& message, const std::string& detail) {
  const OpenRelation table{index.table, NoLock};
  try {
    call([&] {
      ereport(ERROR, errcode(index.exclusion ? ERRCODE_EXCLUSION_VIOLATION : ERRCODE_UNIQUE_VIOLATION),
              errmsg("%s \"%s\"", message.c_str(), index.name.c_str()),
              detail.empty() ? 0 : errdetail("%s", detail.c_str()),
              errtableconstraint(table.get(), index.name.c_str()));
    });
  } catch (const Error& raised) {
    return raised;
  }
  pg_unreachable();
}

}  // namespace

Error violation(const ConstraintIndex& index, std::string_view new_entry, std::string_view existing_entry) {
  const char* key = describe(index, new_entry);
  if (!index.exclusion) {
    return error_about(index, "duplicate key value violates unique constraint",
                       key != nullptr ? fmt::format("Key {} already exists.", key) : "");
  }
  return error_about(index, "conflicting key value violates exclusion constraint",
                     key != nullptr
                         ? fmt::format("Key {} conflicts with existing key {}.", key, describe(index, existing_entry))
                         : "Key conflicts with existing key.");
}

Error build_failure(const ConstraintIndex& index, std::string_view entry, std::string_view other_entry) {
  const char* key = describe(index, entry);
  if (!index.exclusion) {
    return error_about(index, "could not create unique index",
                       key != nullptr ? fmt::format("Key {} is duplicated.", key) : "Duplicate keys exist.");
  }
  return error_about(index, "could not create exclusion constraint",
                     key != nullptr ? fmt::format("Key {} conflicts with key {}.", key, describe(index, other_entry))
                                    : "Key conflicts exist.");
}

}  // namespace spindle::pg
