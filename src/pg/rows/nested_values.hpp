// Arrays and composites whose stored form holds OIDs cross part by part.
//
// As text they would have to be parsed, and that runs the constraints of any domain within them: users' code, as
// whoever happens to read the value.
#pragma once

#include "core/base/wire.hpp"
#include "pg/base/postgres.hpp"

namespace spindle::pg {

void write_array(Datum value, core::Writer& out);
Datum read_array(Oid type, core::Reader& in);

void write_composite(Oid type, Datum value, core::Writer& out);
Datum read_composite(Oid type, core::Reader& in);

}  // namespace spindle::pg
