// currval and lastval across a routine that visits another node (see remote/confinement.hpp). What it draws there
// becomes known to its session. What the session has drawn before is not known there.
#pragma once

#include "pg/base/names.hpp"

namespace spindle::pg {

struct SequenceUse {
  RelationName sequence;
  int64_t current_value = 0;
  bool drawn_last = false;

  static auto fields(auto& self) { return std::tie(self.sequence, self.current_value, self.drawn_last); }
};

// These do nothing unless a visitor is running.
void note_draw(Oid sequence, int64_t value);
void note_setval(Oid sequence, int64_t value);
void check_currval_is_known(Oid sequence);
void check_lastval_is_known();

// Before and after a visit.
void forget_sequence_uses();
std::vector<SequenceUse> sequence_uses();

// At the origin.
void adopt_sequence_uses(std::span<const SequenceUse> uses);

}  // namespace spindle::pg
