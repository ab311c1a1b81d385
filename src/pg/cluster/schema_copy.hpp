// Gives a new member what every member has: the roles and the schema, without any rows.
#pragma once

#include "pg/cluster/session.hpp"

namespace spindle::pg {

// From this database, at the address `source`, into the transaction that is open on `target`, whose database has
// only the extension. The caller keeps schema changes out.
void copy_roles_and_schema(const Address& source, Session& target);

}  // namespace spindle::pg
