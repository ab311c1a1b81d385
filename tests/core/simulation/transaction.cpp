#include "transaction.hpp"

#include <algorithm>

#include "validation.hpp"

namespace spindle::core::simulation {
namespace {

constexpr int kMostAttempts = 6;

std::vector<NodeId> nodes_for(const Placement& placement, KeyRange range) {
  return placement.nodes_of(segment_of(placement, range.first), segment_of(placement, range.last));
}

}  // namespace

Link& Transaction::link(NodeId node) {
  return links_.try_emplace(node, world, origin, world.site(node), id).first->second;
}

std::vector<NodeId> Transaction::others(bool only_writers) {
  std::vector<NodeId> nodes;
  for (const auto& [node, link] : links_) {
    if (node != origin.id && (link.wrote() || !only_writers)) nodes.push_back(node);
  }
  return nodes;
}

Task Transaction::call(NodeId node, Request request) {
  const Exchange& exchange = link(node).send(std::move(request));
  co_await link(node).await(exchange);
  answer = exchange.answer;
}

Task Transaction::agree_on_time(std::vector<NodeId> nodes) {
  bool any_prepared = false;
  co_await ask_clocks(nodes, any_prepared);
  if (any_prepared) co_await ask_clocks(world.nodes(), any_prepared);
  time_ = origin.new_timestamp();
}

Task Transaction::ask_clocks(std::vector<NodeId> nodes, bool& any_prepared) {
  std::vector<Sent> asked;
  asked.reserve(nodes.size());
  for (const NodeId node : nodes) asked.push_back({node, &link(node).send(&Participant::tell_time)});
  for (const Sent& sent : asked) {
    co_await link(sent.node).await(*sent.exchange);
    any_prepared = any_prepared || !sent.exchange->answer.gids.empty();
  }
}

Task Transaction::fix_snapshot(bool serializable) {
  repeatable_ = true;
  if (serializable) footprint_.emplace();
  owed_ = world.history.known();
  return agree_on_time(world.nodes());
}

Task Transaction::read(KeyRange range) {
  if (!repeatable_) owed_ = world.history.known();
  Scan scan{range};
  std::vector<Row> rows;
  co_await dispatch(scan, rows);
  const auto time = scan.reading != Reading::kSole ? std::optional{scan.time} : std::nullopt;
  world.history.check_read(range, rows, owed_, time);
  if (time) ++world.tally.snapshot_reads;
}

Task Transaction::update(int key) {
  Scan scan{{key, key}, true};
  std::vector<Row> rows;
  co_await dispatch(scan, rows);
  check_complete(scan.range, rows);
  world.history.wrote(id, key);
}

Task Transaction::dispatch(Scan& scan, std::vector<Row>& rows) {
  if (repeatable_) scan.reading = Reading::kOfTransaction;
  std::optional<Placement> earlier;  // The placement at the snapshot's time, if the image has proved too new.
  std::vector<NodeId> asked;
  for (int attempts = 0; attempts < kMostAttempts; ++attempts) {
    const Placement layout = earlier.value_or(origin.image());
    const std::vector<NodeId> nodes = nodes_for(layout, scan.range);
    if (footprint_) {
      footprint_->read(kTable, rows_in(scan.range), nodes);
      world.history.read_serializably(id, scan.range, time_);
    }
    if (!repeatable_ && !earlier) {
      scan.reading = nodes.size() > 1 ? Reading::kOfStatement : Reading::kSole;
      if (nodes.size() == 1) asked.clear();
      if (nodes.size() > 1 && !std::ranges::includes(asked, nodes)) {
        asked = nodes;
        co_await agree_on_time(nodes);
      }
    }
    scan.time = time_;
    std::optional<Placement> correction;
    co_await attempt(layout, scan, rows, correction);
    if (!correction) co_return;
    ++world.tally.corrections;
    origin.adjust_image(*correction);
    if (correction->version > layout.version) {
      earlier.reset();
    } else if (!follows_rows(scan.reading, scan.writes)) {
      const Request request = [time = time_](Participant& at) { return at.read_placement(time); };
      co_await call(kHome, request);
      earlier = answer.placement;
    }
  }
  throw Failure{};
}

Task Transaction::attempt(const Placement& layout, Scan scan, std::vector<Row>& rows,
                          std::optional<Placement>& correction) {
  std::vector<Sent> streams;
  for (const NodeId node : nodes_for(layout, scan.range)) {
    scan.stamp = layout.stamp_of(node);
    streams.push_back({node, &link(node).send([scan](Participant& at) { return at.scan(scan); })});
  }
  rows.clear();
  for (const Sent& stream : streams) {
    co_await link(stream.node).await(*stream.exchange);
    const Answer& result = stream.exchange->answer;
    if (!correction) correction = result.placement;
    rows.insert(rows.end(), result.rows.begin(), result.rows.end());
  }
}

Task Transaction::run(Body body) {
  bool committed = true;
  try {
    co_await body(*this);
    co_await commit();
  } catch (const Failure&) {
    committed = false;
    here().abort();
  }
  co_await conclude(committed);
  if (committed) {
    world.history.report_commit(id);
    ++world.tally.commits;
  } else if (!left_to_writer_) {
    world.history.report_rollback(id);
  }
}

Task Transaction::commit() {
  std::vector<NodeId> writers = others(true);
  if (here().wrote()) writers.push_back(origin.id);
  if (footprint_ && !writers.empty()) {
    footprint_->write(kTable, writers);
    co_await validate(*this, *footprint_, time_);
  }
  feed(Coordinator::CommitRequested{others(true), here().wrote()});
  const std::vector<Sent> votes = std::exchange(sent_, {});
  for (const Sent& vote : votes) {
    co_await link(vote.node).await(*vote.exchange);
    for (int copy = 0; copy < vote.exchange->answers; ++copy) feed(Coordinator::Prepared{vote.node});
  }
  if (world.options.flaw == Flaw::kCommitBeforeDecision) co_await conclude(true);
  co_await world.scheduler.pause();
  if (here().wrote() && world.scheduler.chance(world.weather.lost)) throw Failure{};  // As by a full disk.
  here().commit();
  co_await world.scheduler.pause();
}

Task Transaction::conclude(bool committed) {
  feed(Coordinator::Ended{committed, others(false)});
  const std::vector<Sent> told = std::exchange(sent_, {});
  for (const Sent& sent : told) {
    try {
      co_await link(sent.node).await(*sent.exchange);
    } catch (const Failure&) {
      continue;  // Recovery finishes it.
    }
  }
}

void Transaction::feed(const Coordinator::Event& event) {
  for (const auto& action : coordinator_.step(event)) std::visit([this](const auto& which) { perform(which); }, action);
}

void Transaction::send(NodeId node, Request request) {
  sent_.push_back({node, &link(node).send(std::move(request), Repeats::kServed)});
}

void Transaction::perform(const Coordinator::StampLocalCommit& /*stamp*/) { origin.stamp_commit(here().part()); }

void Transaction::perform(const Coordinator::CommitAlone& commit) {
  left_to_writer_ = true;
  send(commit.node, &Participant::commit_alone);
}

void Transaction::perform(const Coordinator::SendPrepare& prepare) {
  global_id_ = origin.name(here().part());
  send(prepare.node, [name = global_id_](Participant& at) { return at.prepare(name); });
}

void Transaction::perform(const Coordinator::WriteDecision& decision) {
  Part& part = here().part();
  part.wrote = true;
  origin.decisions.push_back({&part, decision.participants});
  feed(Coordinator::DecisionWritten{origin.stamp_commit(part)});
}

void Transaction::perform(const Coordinator::SendFinish& finish) {
  send(finish.node, [name = global_id_, finish](Participant& at) { return at.finish(name, finish.commit_time); });
}

void Transaction::perform(const Coordinator::Dismiss& dismiss) {
  if (dismiss.committed) {
    link(dismiss.node).send(&Participant::dismiss);
  } else {
    send(dismiss.node, &Participant::dismiss);
  }
}

}  // namespace spindle::core::simulation
