// A site's image of a table is the newest placement that it has heard of. It may be stale: each request carries
// the stamp that it was routed by, and a node with another stamp answers with its own placement instead.
//
// Images newer than the record are kept in shared memory. After a restart they are simply learned again.
#pragma once

#include "pg/catalog/layout.hpp"

namespace spindle::pg {

LayoutPtr image_of(Oid relid);

// Takes a committed placement as the image, if it is newer. Returns whether it was.
bool adjust_image(Oid relid, const core::Placement& placement);

void install_image_cache();

}  // namespace spindle::pg
