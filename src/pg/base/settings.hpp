// The sd.* settings.
#pragma once

namespace spindle::pg {

struct Settings {
  int segment_capacity = 1'000'000;
  // Queries and writes see only the rows stored here. Always on in a participant.
  bool local_only = false;
  // Off on the connections through which a site copies schema to another, and in a participant.
  bool propagate_ddl = true;
};

extern Settings settings;

void define_settings();

}  // namespace spindle::pg
