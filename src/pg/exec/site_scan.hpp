// The plan node that runs a step at the nodes and returns their rows. EXPLAIN calls it "Custom Scan (Sites)".
#pragma once

#include "pg/exec/step.hpp"

namespace spindle::pg {

// `values` are expressions that the origin evaluates for each scan. `recheck` are the conditions that the step
// applies, for when READ COMMITTED re-evaluates a row that changed. The caller sets the node's rows and target list.
// A step that needs one node takes the plan to run otherwise as its custom_plans.
CustomScan* make_site_scan(const Step& step, List* values, List* recheck);

void install_site_scan();

}  // namespace spindle::pg
