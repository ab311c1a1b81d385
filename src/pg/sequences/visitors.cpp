#include "pg/sequences/visitors.hpp"

#include <map>

#include "pg/remote/confinement.hpp"
#include "pg/sequences/entries.hpp"
#include "pg/sequences/page.hpp"
#include "pg/sequences/session.hpp"

namespace spindle::pg {
namespace {

std::map<Oid, int64_t> current_values;
Oid drawn_last = InvalidOid;

}  // namespace

void note_draw(Oid sequence, int64_t value) {
  note_setval(sequence, value);
  if (is_visitor()) drawn_last = sequence;
}

// A sequence without a home is this site's own, and means nothing to the origin.
void note_setval(Oid sequence, int64_t value) {
  if (is_visitor() && home_of(sequence)) current_values[sequence] = value;
}

void check_currval_is_known(Oid sequence) {
  if (!is_visitor() || current_values.contains(sequence) || !home_of(sequence)) return;
  throw beyond_confinement("use its caller's currval");
}

void check_lastval_is_known() {
  if (is_visitor() && drawn_last == InvalidOid) throw beyond_confinement("use its caller's lastval");
}

void forget_sequence_uses() {
  current_values.clear();
  drawn_last = InvalidOid;
}

std::vector<SequenceUse> sequence_uses() {
  std::vector<SequenceUse> uses;
  for (const auto& [sequence, value] : current_values) {
    // The origin may store the value, and waits for no commit of a node that wrote nothing.
    if (GetTopTransactionIdIfAny() == InvalidTransactionId) flush_draws(sequence);
    uses.push_back({RelationName::of(sequence), value, sequence == drawn_last});
  }
  return uses;
}

void adopt_sequence_uses(std::span<const SequenceUse> uses) {
  for (const SequenceUse& use : uses) {
    set_remote_current_value(use.sequence.resolve(NoLock), use.current_value, use.drawn_last);
  }
}

}  // namespace spindle::pg
