#include "pg/base/handles.hpp"

extern "C" {
#include "access/relation.h"
#include "catalog/pg_authid.h"
}

namespace spindle::pg {

OwnedContext::OwnedContext()
    : context_(
          call([] { return AllocSetContextCreateInternal(TopMemoryContext, "spindle", ALLOCSET_START_SMALL_SIZES); })) {
}

OpenRelation::OpenRelation(Oid relid, LOCKMODE lock) : relation_(call([=] { return relation_open(relid, lock); })) {}

OpenRelation::~OpenRelation() {
  if (std::uncaught_exceptions() == exceptions_) relation_close(relation_, NoLock);
}

ActingAs::ActingAs(Oid role, int restrictions) {
  GetUserIdAndSecContext(&user_, &context_);
  SetUserIdAndSecContext(role, context_ | SECURITY_LOCAL_USERID_CHANGE | restrictions);
}

ActingAs ActingAs::superuser() { return ActingAs{BOOTSTRAP_SUPERUSERID}; }

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): the setting lasts as long as this scope.
void SettingScope::set(const char* name, const char* value) const {
  call([=] { set_config_option(name, value, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false); });
}

PortableText::PortableText() {
  for (const auto& [name, value] : {std::pair{"search_path", "pg_catalog, pg_temp"},
                                    {"datestyle", "ISO, MDY"},
                                    {"intervalstyle", "postgres"},
                                    {"timezone", "UTC0"},
                                    {"extra_float_digits", "3"},
                                    {"bytea_output", "hex"},
                                    {"lc_monetary", "C"},
                                    {"xmloption", "content"},
                                    {"array_nulls", "on"},
                                    {"standard_conforming_strings", "on"},
                                    {"transform_null_equals", "off"},
                                    {"quote_all_identifiers", "off"}}) {
    settings_.set(name, value);
  }
}

}  // namespace spindle::pg
