#include "pg/catalog/key_privileges.hpp"

#include "pg/base/error.hpp"

extern "C" {
#include "utils/acl.h"
#include "utils/rls.h"
}

namespace spindle::pg {

bool may_select_key(Oid relid, const core::Placement& placement) {
  const auto may_select = [=](const std::string& column) {
    return pg_attribute_aclcheck(relid, get_attnum(relid, column.c_str()), GetUserId(), ACL_SELECT) == ACLCHECK_OK;
  };
  return call([&] {
    return pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK ||
           (placement.keyed() && std::ranges::all_of(placement.key, may_select));
  });
}

bool may_see_bounds(Oid relid, const core::Placement& placement) {
  return call([=] { return check_enable_rls(relid, InvalidOid, true); }) != RLS_ENABLED &&
         may_select_key(relid, placement);
}

}  // namespace spindle::pg
