#include "pg/constraints/probe.hpp"

#include <map>

#include "pg/base/names.hpp"
#include "pg/catalog/images.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/constraints/filters.hpp"
#include "pg/constraints/local_index.hpp"
#include "pg/remote/origins.hpp"
#include "pg/remote/placements.hpp"
#include "pg/remote/service.hpp"
#include "pg/remote/unreachable.hpp"

extern "C" {
#include "access/subtrans.h"
}

namespace spindle::pg {
namespace {

struct Question {
  uint32_t position = 0;
  std::string_view entry;

  static auto fields(auto& self) { return std::tie(self.position, self.entry); }
};

struct IndexQuestions {
  IndexName index;
  std::vector<Question> questions;

  static auto fields(auto& self) { return std::tie(self.index, self.questions); }
};

struct Answer {
  std::optional<core::Placement> correction;
  std::vector<Match> matches;
  bool keeps_filters = false;

  static auto fields(auto& self) { return std::tie(self.correction, self.matches, self.keeps_filters); }
};

std::optional<core::Origin> origin_running(TransactionId xid) {
  const TransactionId top = call([=] { return SubTransGetTopmostTransaction(xid); });
  for (const PGPROC& process : std::span{ProcGlobal->allProcs, static_cast<size_t>(MaxBackends)}) {
    if (process.xid != top) continue;
    pg_read_barrier();
    const core::Origin origin = origin_of(process, this_node());
    pg_read_barrier();
    if (process.xid == top) return origin;
  }
  return std::nullopt;
}

std::optional<Writer> writer_of(const FoundRow& row) {
  if (row.inserter != InvalidTransactionId) {
    return Writer{row.inserter, row.speculation, origin_running(row.inserter), row.command};
  }
  if (row.deleter != InvalidTransactionId) return Writer{row.deleter, 0, std::nullopt, InvalidCommandId};
  return std::nullopt;
}

void find_matches(Relation table, const IndexQuestions& asked, Answer& answer) {
  const ConstraintIndexPtr described = counterpart(table, asked.index);
  if (!described) return;
  answer.keeps_filters = answer.keeps_filters || keeps_filter(described->id);
  LocalIndex index{table, described};
  if (!index.state().indisready) return;
  const NodeId self = this_node();
  for (const Question& question : asked.questions) {
    for (FoundRow& row : index.find(question.entry)) {
      const bool may_be_itself = row.entry == question.entry || index.conflicts_with_itself(question.entry);
      const auto writer = writer_of(row);
      answer.matches.push_back(
          {question.position, RowPlace::of(self, row.tid), std::move(row.entry), row.ours, may_be_itself, writer});
    }
  }
}

// Under the placement lock no rows leave during the search, and no move is half committed: the node that it has
// reached may be taking rows that the origin would not know to ask about.
void answer_probe(core::Reader& request, core::Writer& reply) {
  const auto stamp = request.get<std::optional<uint64_t>>();
  const OpenRelation table{request.get<RelationName>().resolve(AccessShareLock), NoLock};
  lock_placement(table->rd_id, ShareLock);
  const OnSuccess unlock{[&] { unlock_placement(table->rd_id, ShareLock); }};
  Answer answer;
  if (const LayoutPtr record = recorded_layout(table->rd_id);
      stamp && record->placement().stamp_of(this_node()) != *stamp) {
    answer.correction = record->placement();
  } else {
    for (const auto& asked : request.get<std::vector<IndexQuestions>>()) find_matches(table.get(), asked, answer);
  }
  reply.put(answer);
}

const Service kProbe{"constraint.probe", answer_probe};

const Service kAwaitWriter{"constraint.await_writer", [](core::Reader& request, core::Writer& /*reply*/) {
                             const auto writer = request.get<Writer>();
                             call([&] {
                               if (writer.speculation != 0) {
                                 SpeculativeInsertionWait(writer.xid, writer.speculation);
                               } else {
                                 XactLockTableWait(writer.xid, nullptr, nullptr, XLTW_None);
                               }
                             });
                           }};

struct Findings {
  std::vector<Match> matches;
  std::vector<NodeId> filter_keepers;
};

// Empty if the nodes do not hold what the placement says, and then the image has been adjusted.
std::optional<Findings> ask_nodes(Oid relid, const core::Placement& placement, const std::string& questions) {
  std::vector<NodeId> nodes = placement.nodes();
  // This node goes last, since it works while it is asked.
  std::ranges::stable_partition(nodes, [self = this_node()](NodeId node) { return node != self; });
  std::vector<Reply> replies;
  for (const NodeId node : nodes) {
    const std::string request = core::encode(std::optional{placement.stamp_of(node)}) + questions;
    replies.push_back(reach(node, relid, [&] { return kProbe.send(node, request, Stay::kNo); }));
  }
  bool agreed = true;
  Findings found;
  for (size_t i = 0; i < nodes.size(); ++i) {
    auto answer = core::decode<Answer>(reach(nodes[i], relid, [&] { return replies[i].get(); }));
    if (answer.correction) adjust_image(relid, *answer.correction);
    agreed = agreed && !answer.correction;
    std::ranges::move(answer.matches, std::back_inserter(found.matches));
    if (answer.keeps_filters) found.filter_keepers.push_back(nodes[i]);
  }
  return agreed ? std::optional{std::move(found)} : std::nullopt;
}

// Only the answers say where a queued row has ended up.
void report_own_rows(std::span<const Sought> sought, const Findings& found, const core::Placement& placement) {
  std::map<ConstraintIndexPtr, std::vector<StoredEntry>> by_index;
  for (const Match& match : found.matches) {
    const ConstraintIndexPtr& index = sought[match.sought].index;
    if (match.ours && !index->hashed.empty()) by_index[index].push_back({match.place.node, match.entry});
  }
  for (const auto& [index, entries] : by_index) tell_filters(found.filter_keepers, *index, placement, entries);
}

std::vector<Match> probe_table(Oid relid, const std::vector<IndexQuestions>& indexes, std::span<const Sought> sought) {
  const std::string questions = core::encode(RelationName::of(relid), indexes);
  for (MoveWait wait;;) {
    const LayoutPtr image = image_of(relid);
    std::optional<Findings> found;
    try {
      found = ask_nodes(relid, image->placement(), questions);
    } catch (const Error& error) {
      if (error.sqlstate() != ERRCODE_CONNECTION_FAILURE || !consult_home(relid)) throw;
    }
    if (found) {
      if (!found->filter_keepers.empty()) report_own_rows(sought, *found, image->placement());
      return std::move(found->matches);
    }
    if (image_of(relid)->placement().version == image->placement().version) {
      wait.pause(relid);
    } else {
      wait.reset();
    }
  }
}

// Has `ask` find the matches of each table's questions.
std::vector<Match> probe_by_table(std::span<const Sought> sought, const auto& ask) {
  std::map<Oid, std::vector<IndexQuestions>> by_table;
  for (uint32_t position = 0; const auto& [index, entry] : sought) {
    auto& indexes = by_table[index->table];
    auto asked = std::ranges::find(indexes, index->name, [](const IndexQuestions& each) { return each.index.name; });
    if (asked == indexes.end()) asked = indexes.insert(asked, {index->name_elsewhere(), {}});
    asked->questions.push_back({position++, entry});
  }
  std::vector<Match> matches;
  for (const auto& [relid, indexes] : by_table) std::ranges::move(ask(relid, indexes), std::back_inserter(matches));
  std::ranges::stable_sort(matches, {}, &Match::sought);
  return matches;
}

}  // namespace

std::vector<Match> probe(std::span<const Sought> sought) {
  return probe_by_table(sought, [=](Oid relid, const auto& indexes) { return probe_table(relid, indexes, sought); });
}

std::vector<Match> probe_at(NodeId node, std::span<const Sought> sought) {
  return probe_by_table(sought, [=](Oid relid, const auto& indexes) {
    const std::string request = core::encode(std::optional<uint64_t>{}, RelationName::of(relid), indexes);
    return core::decode<Answer>(reach(node, relid, [&] { return kProbe.call(node, request); })).matches;
  });
}

void await_writer(const Match& match) { kAwaitWriter.call(match.place.node, core::encode(*match.writer), Stay::kNo); }

}  // namespace spindle::pg
