#include "processes.hpp"

#include <algorithm>

#include "transaction.hpp"

namespace spindle::core::simulation {
namespace {

Task use_table(Transaction& transaction) {
  Scheduler& scheduler = transaction.world.scheduler;
  if (scheduler.chance(50)) co_await transaction.fix_snapshot(scheduler.chance(70));
  for (auto reads = scheduler.between(0, 2); reads > 0; --reads) {
    KeyRange range;
    if (scheduler.chance(60)) range.first = static_cast<int>(scheduler.between(0, kKeys - 1));
    if (scheduler.chance(60)) range.last = static_cast<int>(scheduler.between(range.first, kKeys - 1));
    co_await transaction.read(range);
    co_await scheduler.pause();
  }
  for (int key = 0; key < kKeys; ++key) {
    if (scheduler.chance(20)) co_await transaction.update(key);
  }
}

// Of one segment or two. Most are left after one increment, which cuts the table into ever new segments.
Move any_move(World& world, const Placement& placement) {
  const auto last = std::ssize(placement.segments) - 1;
  const auto first = world.scheduler.between(0, last);
  const Segment& segment = placement.segments[first];
  const auto end = std::min(last, first + world.scheduler.between(0, 1));
  return {Reason::kBalance, segment.node, world.any_node(), segment.lower, upper_bound_of(placement, end)};
}

Task move_rows(Transaction& transaction) {
  World& world = transaction.world;
  Placement placement = transaction.origin.record(is_committed);
  Move move = any_move(world, placement);
  while (!applies_to(move, placement) || !giving_segment(move, placement)) move = any_move(world, placement);

  const auto lock = [&](NodeId node, Lock mode) {
    return transaction.call(
        node, [mode, stamp = placement.stamp_of(node)](Participant& at) { return at.lock_for_move(mode, stamp); });
  };
  co_await lock(move.destination, Lock::kShare);
  co_await lock(move.source, Lock::kExclusive);
  const KeyRange range = keys_of(placement, *giving_segment(move, placement));
  const Request give = [range, most = world.scheduler.between(1, 3)](Participant& at) {
    return at.give_rows(range, most);
  };
  co_await transaction.call(move.source, give);
  const Answer given = transaction.answer;
  const Request take = [rows = given.rows](Participant& at) { return at.take_rows(rows); };
  co_await transaction.call(move.destination, take);
  apply(move, given.increment, given.increment.rows, placement);
  const Request record = [placement](Participant& at) { return at.record(placement); };
  for (const NodeId node : nodes_involved(move, placement)) co_await transaction.call(node, record);
  world.tally.rows_moved += given.increment.rows;
}

Task repeat(World& world, Site& site, Transaction::Body body, Timestamp longest_rest) {
  while (world.scheduler.now() < kCalm && !world.history.is_full()) {
    {
      Transaction transaction{world, site};
      co_await transaction.run(body);
    }
    co_await world.scheduler.sleep(world.scheduler.between(0, longest_rest));
  }
}

// Outside any transaction. Leaves the answer empty if the node is silent.
Task ask(World& world, Site& site, NodeId node, Request request, std::optional<Answer>& answer) {
  Link link{world, site, world.site(node), 0};
  const Exchange& exchange = link.send(std::move(request), Repeats::kServed);
  try {
    co_await link.await(exchange);
    answer = exchange.answer;
  } catch (const Failure&) {
    answer.reset();
  }
}

Task resolve_in_doubt(World& world, Site& site) {
  Recovery recovery;
  Recovery::Event event = Recovery::Found{site.prepared_gids()};
  for (auto action = recovery.step(event); action; action = recovery.step(event)) {
    if (const auto* question = std::get_if<Recovery::AskOrigin>(&*action)) {
      const Request request = [id = question->id](Participant& at) { return at.tell_outcome(id); };
      std::optional<Answer> answer;
      co_await ask(world, site, question->id.origin, request, answer);
      event = answer ? Recovery::Event{Recovery::Answered{answer->verdict}} : Recovery::Failed{true};
    } else {
      const auto finish = std::get<Recovery::Finish>(*action);
      if (std::ranges::count(site.in_progress, finish.id, &Part::id) > 0) {
        ++(finish.commit_time ? world.tally.recovered_commits : world.tally.recovered_rollbacks);
      }
      Participant participant{world, site, 0};
      co_await participant.finish(finish.id, finish.commit_time);
      event = Recovery::Finished{};
    }
  }
}

Task forget_finished_decisions(World& world, Site& site) {
  std::vector<Decision> finished = site.decisions;
  std::erase_if(finished, [](const Decision& decision) { return decision.part->in_progress(); });
  const Request request = &Participant::list_prepared;
  for (const Site& other : world.sites) {
    const auto took_part = [&](const Decision& decision) {
      return std::ranges::count(decision.participants, other.id) > 0;
    };
    if (std::ranges::none_of(finished, took_part) || world.options.flaw == Flaw::kForgetDecisionsEarly) continue;
    std::optional<Answer> answer;
    co_await ask(world, site, other.id, request, answer);
    std::erase_if(finished, [&](const Decision& decision) {
      return answer ? std::ranges::count(answer->gids, decision.part->id->to_string()) > 0 : took_part(decision);
    });
  }
  std::erase_if(site.decisions, [&](const Decision& decision) {
    return std::ranges::count(finished, decision.part, &Decision::part) > 0;
  });
}

Task recover(World& world, Site& site) {
  while (world.scheduler.now() < kEnd) {
    co_await world.scheduler.sleep(world.scheduler.between(1, 12 * kMillisecond));
    co_await resolve_in_doubt(world, site);
    co_await forget_finished_decisions(world, site);
  }
}

}  // namespace

void start_processes(World& world, Site& site) {
  Scheduler& scheduler = world.scheduler;
  for (auto clients = scheduler.between(1, 2); clients > 0; --clients) {
    scheduler.spawn(site.id, repeat(world, site, use_table, 4 * kMillisecond));
  }
  if (site.id == kHome) scheduler.spawn(site.id, repeat(world, site, move_rows, 20 * kMillisecond));
  scheduler.spawn(site.id, recover(world, site));
}

}  // namespace spindle::core::simulation
