// Sends a step to the nodes that hold its rows, adjusting this site's images until every node agrees.
//
// When each node confirms its stamp in one version of a placement, their rows together are the table's, each once.
// A reader sends the step at once and starts over if a node objects, before it has returned a row. A writer cannot
// start over, so with several nodes it first gets their agreement, and their locks keep it true.
//
// Nodes confirm under the statement's snapshot. If rows have moved since, a reader goes where they were, and a
// READ COMMITTED writer takes a later snapshot and goes where they are.
#pragma once

#include "pg/exec/streams.hpp"

namespace spindle::pg {

using Streams = std::vector<std::unique_ptr<Stream>>;

// Empty if the step needs one node and its rows are at several.
std::optional<Streams> dispatch(const StepCall& call);

// Where the step would go, by the present images.
std::vector<NodeId> likely_nodes(const Step& step, StepValues values);

}  // namespace spindle::pg
