#include "pg/growth/mover.hpp"

#include "pg/base/names.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/growth/keys.hpp"
#include "pg/growth/records.hpp"
#include "pg/growth/transfer.hpp"
#include "pg/remote/placements.hpp"
#include "pg/remote/service.hpp"
#include "pg/workers/job.hpp"

namespace spindle::pg {
namespace {

const Service kLockEnd{"growth.lock_end", [](core::Reader& request, core::Writer& /*reply*/) {
                         const Oid relid = request.get<RelationName>().resolve(RowExclusiveLock);
                         lock_placement(relid, request.get<LOCKMODE>());
                         if (!agrees_with(relid, request.get<core::Placement>())) throw move_in_doubt(this_node());
                         if (storage_of(relid) == Storage::kPlain) {
                           throw Error{ERRCODE_OBJECT_IN_USE, "the table became plain again before its move"};
                         }
                       }};

// The nodes, the indexes or the placement may have changed since it was planned.
bool still_makes_sense(const core::Move& move, const core::Placement& placement, bool splittable) {
  const auto nodes = node_entries();
  const auto destination = std::ranges::find(nodes, move.destination, &NodeEntry::id);
  return destination != nodes.end() && destination->takes_segments() && core::applies_to(move, placement) &&
         (splittable || move.empties_source);
}

Claim claim_for(const core::Placement& placement, const LoggedMove& logged, int64_t rows, BlockNumber first_block) {
  if (placement.keyed()) return {core::giving_segment(logged.move, placement), rows};
  if (!logged.move.empties_source) rows = std::min(rows, logged.move.rows - logged.moved);
  return {std::nullopt, rows, logged.moved > 0 ? first_block : 0};
}

}  // namespace

core::Placement begin_change(Oid relid) {
  call([=] { LockRelationOid(relid, RowExclusiveLock); });
  lock_changes(relid);
  return recorded_layout(relid)->placement();
}

std::optional<Mover::Progress> Mover::advance() {
  // A second round follows only the wait for a plain table's users, which must happen outside the increment.
  for (bool rows_may_leave = false;; rows_may_leave = true) {
    std::optional<Progress> progress;
    std::optional<NodeId> sole_holder;
    in_transaction([&] {
      core::Placement placement = begin_change(relid_);
      const auto logged = next_move(placement.table);
      destination_ = logged ? std::optional{logged->move.destination} : std::nullopt;
      if (!logged) return;
      const bool splittable = !why_unsplittable(relid_, placement.key);
      if (!still_makes_sense(logged->move, placement, splittable)) return abandon_plan(placement.table);
      if (!rows_may_leave && placement.wholly_at(logged->move.source) &&
          core::giving_segment(logged->move, placement)) {
        sole_holder = logged->move.source;
      } else {
        progress = run_increment(std::move(placement), *logged, splittable);
      }
    });
    if (!sole_holder) return progress;
    plain_exit_.pass(relid_, *sole_holder);
  }
}

std::optional<Mover::Progress> Mover::run_increment(core::Placement placement, LoggedMove logged, bool splittable) {
  const core::Move& move = logged.move;
  Progress progress{move};
  core::Increment increment;
  if (core::giving_segment(move, placement)) {
    const RelationName name = RelationName::of(relid_);
    kLockEnd.call(move.destination, core::encode(name, LOCKMODE{ShareLock}, placement));
    kLockEnd.call(move.source, core::encode(name, LOCKMODE{ExclusiveLock}, placement));
    const auto start = std::chrono::steady_clock::now();
    const Claim claim = claim_for(placement, logged, splittable ? increment_rows_ : Claim::kAll, next_block_);
    const Transferred transferred = transfer(relid_, placement, claim, move.source, move.destination);
    const auto took = std::chrono::duration_cast<core::Duration>(std::chrono::steady_clock::now() - start);
    increment = transferred.increment;
    next_block_ = transferred.next_block;
    if (increment.rows >= increment_rows_) increment_rows_ = core::next_increment_rows(increment_rows_, took);
    if (transferred.writers_wait) progress.pause = took;
  }
  progress.rows = increment.rows;
  logged.moved += increment.rows;
  log_progress(placement.table, logged, core::apply(move, increment, logged.moved, placement));
  publish_placement(relid_, placement, core::nodes_involved(move, placement));
  return progress;
}

}  // namespace spindle::pg
