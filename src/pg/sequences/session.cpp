#include "pg/sequences/session.hpp"

#include <set>
#include <unordered_map>

#include "pg/base/handles.hpp"
#include "pg/catalog/nodes.hpp"
#include "pg/sequences/requests.hpp"

extern "C" {
#include "commands/sequence.h"
}

namespace spindle::pg {
namespace {

struct Reserve {
  std::optional<int64_t> current;
  Oid file = InvalidOid;  // Of the copy here. ALTER SEQUENCE replaces it, which voids the block.
  core::Series series;
  ValueBlock block;
  int64_t used = 0;  // Of the block.
  uint64_t statement = 0;
  int64_t drawn_in_statement = 0;
};

struct LastDraw {
  Oid sequence;
  int64_t marker;
};

std::unordered_map<Oid, Reserve> reserves;
std::optional<LastDraw> last_draw;

int statement_depth = 0;
uint64_t current_statement = 0;
std::set<Oid> drawn_in_bulk;  // By the current statement.

// Keeps the rest of the cache that is in use, as a session on one server would.
void hand_back(Oid sequence, Reserve& reserve) {
  const int64_t cache = reserve.series.cache;
  const int64_t rest_of_cache = (cache - reserve.used % cache) % cache;
  const int64_t surplus = reserve.block.count - reserve.used - rest_of_cache;
  if (surplus <= 0) return;
  reserve.block.count -= surplus;
  put_back_at_home(sequence,
                   {reserve.series.step(reserve.block.first, reserve.block.count), surplus, reserve.block.version});
}

Reserve& reserve_of(Relation sequence) {
  Reserve& reserve = reserves[sequence->rd_id];
  if (std::exchange(reserve.file, sequence->rd_rel->relfilenode) != sequence->rd_rel->relfilenode) {
    reserve.block.count = reserve.used;
  }
  if (std::exchange(reserve.statement, current_statement) != current_statement) {
    reserve.drawn_in_statement = 0;
    hand_back(sequence->rd_id, reserve);  // A statement that failed could not.
  }
  return reserve;
}

void refill(Oid sequence, Reserve& reserve) {
  const int64_t wanted = statement_depth > 0 ? core::block_size_after(reserve.drawn_in_statement) : 1;
  reserve.block = take_block_at_home(sequence, wanted);
  reserve.used = 0;
  reserve.series = series_of(sequence);
  if (reserve.block.count > reserve.series.cache) drawn_in_bulk.insert(sequence);
}

int64_t draw_marker() {
  const Oid marker = dictionary_relation("lastval_marker");
  return call([=] { return nextval_internal(marker, false); });
}

}  // namespace

int64_t draw_from_home(Relation sequence) {
  Reserve& reserve = reserve_of(sequence);
  if (reserve.used == reserve.block.count) refill(sequence->rd_id, reserve);
  const int64_t value = reserve.series.step(reserve.block.first, reserve.used++);
  ++reserve.drawn_in_statement;
  set_remote_current_value(sequence->rd_id, value, true);
  return value;
}

void set_at_home(Relation sequence, int64_t value, bool is_called) {
  Reserve& reserve = reserve_of(sequence);
  setval_at_home(sequence->rd_id, value, is_called);
  reserve.block.count = reserve.used;
  if (is_called) reserve.current = value;
}

core::Position read_from_home(Relation sequence) {
  hand_back(sequence->rd_id, reserve_of(sequence));
  return position_at_home(sequence->rd_id);
}

std::optional<int64_t> remote_current_value(Oid sequence) {
  const auto reserve = reserves.find(sequence);
  return reserve != reserves.end() ? reserve->second.current : std::nullopt;
}

void set_remote_current_value(Oid sequence, int64_t value, bool drawn_last) {
  reserves[sequence].current = value;
  if (drawn_last) last_draw = {sequence, draw_marker()};
}

std::optional<Oid> remote_last_sequence(int64_t local_lastval) {
  if (!last_draw || last_draw->marker != local_lastval) return std::nullopt;
  return last_draw->sequence;
}

void forget_remote_values(Oid sequence) { reserves.erase(sequence); }

void forget_all_remote_values() { reserves.clear(); }

void enter_statement() noexcept {
  if (statement_depth++ > 0) return;
  ++current_statement;
  drawn_in_bulk.clear();
}

void leave_statement() noexcept { --statement_depth; }

void hand_back_surplus() {
  if (statement_depth > 0 || drawn_in_bulk.empty()) return;
  for (const Oid relid : std::exchange(drawn_in_bulk, {})) {
    const bool dropped = call([=] { return get_rel_relkind(relid); }) != RELKIND_SEQUENCE;
    if (dropped) continue;
    const OpenRelation sequence{relid, AccessShareLock};
    hand_back(relid, reserve_of(sequence.get()));
  }
}

}  // namespace spindle::pg
