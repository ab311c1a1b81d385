// The sd.* settings.
#pragma once

namespace spindle::pg {

struct Settings {
  int segment_capacity = 1'000'000;
  // For all the value filters of this site.
  int filter_memory_kb = 128 * 1024;
  // Queries and writes see only the rows stored here. Always on in a participant.
  bool local_only = false;
  // Off on the connections through which a site copies schema to another, and in a participant.
  bool propagate_ddl = true;
  // Set by a site as it connects to another, to be served as described in remote/protocol.hpp.
  bool participant = false;
  // On while a participant runs a user's routine as an origin would, but without reaching other nodes.
  bool confined = false;
  // For tests: added to physical time, and the fault points (see faults.hpp) that are armed.
  int clock_skew_ms = 0;
  char* fail_at = nullptr;
  char* pause_at = nullptr;
};

extern Settings settings;

void define_settings();

}  // namespace spindle::pg
