// A spare is a node of the cluster that could store rows, but is not yet a member of this database.
// Growth decides when one is needed; the cluster subsystem, which sets these pointers, knows how to add it.
#pragma once

namespace spindle::pg {

struct SpareNodes {
  // Whether there is one. Asks no other site.
  bool (*exist)() = nullptr;

  // Makes a spare a member, which commits at once; false if there is none or none can be reached. It copies
  // the schema and waits for schema changes everywhere, so give it a transaction of its own, and hold no locks.
  bool (*draw)() = nullptr;
};

inline SpareNodes spare_nodes{[] { return false; }, [] { return false; }};

}  // namespace spindle::pg
