#include "pg/constraints/checks.hpp"

#include <map>

#include "pg/constraints/unchecked.hpp"
#include "pg/constraints/violations.hpp"

extern "C" {
#include "common/hashfn.h"
#include "common/pg_prng.h"
#include "storage/latch.h"
#include "utils/wait_event.h"
}

namespace spindle::pg {
namespace {

static_assert(kBatchEntries <= kMostMarksShown);

Mark hash_of(std::string_view bytes, uint64_t seed) {
  return Mark{
      hash_bytes_extended(reinterpret_cast<const unsigned char*>(bytes.data()), static_cast<int>(bytes.size()), seed)};
}

// A mark must not fit a row that has been checked and could outlive the marked one. A queued row has no place yet,
// but rows of one command are rolled back together.
Mark mark_of(const ConstraintIndex& index, std::string_view entry, CommandId command) {
  return hash_of(entry, index.definition + command);
}

Mark mark_of(const ConstraintIndex& index, const RowPlace& row) { return hash_of(core::encode(row), index.definition); }

// Which of an entry's matches may be the row that it came from.
enum class Itself : uint8_t { kNone, kOurs, kAny };

bool is_undecided(const Match& match) { return match.writer.has_value(); }

// Takes the leading matches, those of one entry.
std::span<const Match> take_matches_of_one(std::span<const Match>& matches) {
  const auto end = std::ranges::upper_bound(matches, matches.front().sought, {}, &Match::sought);
  const std::span taken{matches.begin(), end};
  matches = matches.subspan(taken.size());
  return taken;
}

// The first match that is a conflict whatever other transactions do.
const Match* certain_conflict(std::span<const Sought> sought, std::span<const Match> matches, Itself itself) {
  while (!matches.empty()) {
    const auto its = take_matches_of_one(matches);
    const Match* own = nullptr;
    for (const Match& match : its) {
      const bool may_be_own = itself == Itself::kAny || (itself == Itself::kOurs && match.ours);
      if (!may_be_own || match.writer || !match.may_be_itself) continue;
      if (own == nullptr || match.entry == sought[match.sought].entry) own = &match;
    }
    for (const Match& match : its) {
      if (&match != own && !match.writer) return &match;
    }
  }
  return nullptr;
}

// Overtakes the uncommitted rows, and returns one that must be waited for instead.
const Match* overtake_or_yield(std::span<const Sought> sought, std::span<const Match> matches) {
  struct Rival {
    const Match* first;
    std::vector<Mark> marks;
  };
  std::map<core::Origin, Rival> rivals;
  for (const Match& match : matches) {
    if (!match.writer) continue;
    if (!match.writer->inserter) return &match;
    const ConstraintIndex& index = *sought[match.sought].index;
    rivals.try_emplace(*match.writer->inserter, Rival{&match, {}})
        .first->second.marks.push_back(index.deferrable ? mark_of(index, match.place)
                                                        : mark_of(index, match.entry, match.writer->command));
  }
  for (auto& [origin, rival] : rivals) {
    try {
      if (!overtake(origin, std::move(rival.marks))) return rival.first;
    } catch (const Error& error) {
      if (error.sqlstate() != ERRCODE_CONNECTION_FAILURE) throw;
      return rival.first;  // Its origin is down, and its row will go.
    }
  }
  return nullptr;
}

// Two that keep overtaking each other fall out of step.
void back_off(int round) {
  const auto nap_ms = static_cast<long>(pg_prng_uint64_range(&pg_global_prng_state, 0, 1 << std::min(round, 7)));
  if (nap_ms > 0) call([=] { WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, nap_ms, PG_WAIT_EXTENSION); });
  check_for_interrupts();
}

struct Search {
  std::span<const Sought> sought;
  Itself itself;
  size_t first_mark = mark_count();  // Those from here on are of the sought entries.
  std::optional<NodeId> only_node = std::nullopt;
  bool waits = true;

  [[nodiscard]] std::vector<Match> look() const { return only_node ? probe_at(*only_node, sought) : probe(sought); }

  // A conflict, or if it does not wait a possible one. Without either, the marks are gone.
  [[nodiscard]] std::optional<Match> run() const {
    for (int round = 0;;) {
      forget_being_overtaken();
      const std::vector<Match> matches = look();
      if (const Match* conflict = certain_conflict(sought, matches, itself)) return *conflict;
      if (const Match* blocker = overtake_or_yield(sought, matches)) {
        if (!waits) return *blocker;
        await_writer(*blocker);
      } else if (pass_marks_from(first_mark)) {
        return std::nullopt;
      } else {
        back_off(round++);
      }
    }
  }
};

// Each has the mark at its own position. Deeper savepoints' entries come later.
auto& noted = *new std::vector<Sought>;
std::vector<int> noted_levels;
size_t bytes_since_check = 0;

size_t first_noted_at(int level) { return std::ranges::lower_bound(noted_levels, level) - noted_levels.begin(); }

// Of two new rows that conflict, one server blames the later.
[[noreturn]] void blame(std::span<const Sought> entries, const Match& conflict) {
  const Sought& found_by = entries[conflict.sought];
  const auto is_other = [&](const Sought& later) {
    return later.index->id == found_by.index->id && later.entry == conflict.entry;
  };
  const bool other_is_later = conflict.ours && std::ranges::any_of(entries.subspan(conflict.sought + 1), is_other);
  if (other_is_later) throw violation(*found_by.index, conflict.entry, found_by.entry);
  throw violation(*found_by.index, found_by.entry, conflict.entry);
}

bool is_same_row(const RowPlace& one, const RowPlace& other) {
  return RowPlace::fields(one) == RowPlace::fields(other);
}

// Nodes are not probed at one instant, so a value that passes from one row to another can be seen at both.
void confirm_duplicate(const Sought& entry) {
  for (std::vector<Match> earlier;;) {
    std::vector<Match> matches = probe({&entry, 1});
    const Match* conflict = certain_conflict({&entry, 1}, matches, Itself::kAny);
    if (conflict != nullptr && std::ranges::equal(matches, earlier, is_same_row, &Match::place, &Match::place)) {
      throw build_failure(*entry.index, entry.entry, conflict->entry);
    }
    if (conflict == nullptr) {
      const auto undecided = std::ranges::find_if(matches, is_undecided);
      if (undecided == matches.end() || matches.size() == 1) return;
      await_writer(*undecided);
    }
    earlier = std::move(matches);
  }
}

}  // namespace

void forget_noted_from(size_t first) {
  if (first >= noted.size()) return;
  noted.resize(first);
  noted_levels.resize(first);
  drop_marks_from(first);
}

size_t noted_count() { return noted.size(); }

void note_entry(Sought entry, CommandId command) {
  const Mark mark = mark_of(*entry.index, entry.entry, command);
  bytes_since_check += entry.entry.size();
  noted.push_back(std::move(entry));
  noted_levels.push_back(GetCurrentTransactionNestLevel());
  push_mark(mark);
}

bool is_batch_full() {
  return noted.size() - first_noted_at(GetCurrentTransactionNestLevel()) >= kBatchEntries ||
         bytes_since_check >= kBlockBytes;
}

void check_noted_entries() {
  static bool checking = false;  // An index expression may run a query, which asks for a check before it starts.
  if (noted.empty() || checking) return;
  const Scoped now{checking, true};
  const size_t first = first_noted_at(GetCurrentTransactionNestLevel());
  const auto entries = std::span{noted}.subspan(first);
  bytes_since_check = 0;
  const OwnedContext scratch;
  const Scoped in{CurrentMemoryContext, scratch.get()};
  if (const auto conflict = Search{entries, Itself::kOurs, first}.run()) blame(entries, *conflict);
  forget_noted_from(first);
}

void discard_noted_entries(int level) { forget_noted_from(first_noted_at(level)); }

std::optional<NodeId> only_node_for(const Sought& entry, NodeId row_node) {
  return entry.index->spans_nodes ? std::nullopt : std::optional{row_node};
}

std::vector<size_t> entries_in_doubt(std::span<const Sought> entries, std::optional<NodeId> only_node) {
  const std::vector<Match> matches = Search{.sought = entries, .itself = Itself::kOurs, .only_node = only_node}.look();
  std::vector<size_t> doubted;
  for (auto rest = std::span{matches}; !rest.empty();) {
    const auto its = take_matches_of_one(rest);
    if (certain_conflict(entries, its, Itself::kOurs) != nullptr || std::ranges::any_of(its, is_undecided)) {
      doubted.push_back(its.front().sought);
    }
  }
  return doubted;
}

void recheck(const Sought& entry, const RowPlace& row) {
  const Search search{.sought = {&entry, 1}, .itself = Itself::kOurs, .only_node = only_node_for(entry, row.node)};
  const Finally unmark{[&] { drop_marks_from(search.first_mark); }};
  push_mark(mark_of(*entry.index, row));
  if (const auto conflict = search.run()) throw violation(*entry.index, entry.entry, conflict->entry);
}

std::optional<RowPlace> find_row_in_way(std::span<const Sought> entries) {
  const auto conflict = Search{entries, Itself::kNone}.run();
  return conflict ? std::optional{conflict->place} : std::nullopt;
}

bool may_stay(const Sought& entry, CommandId command) {
  const Search search{.sought = {&entry, 1}, .itself = Itself::kOurs, .waits = false};
  const Finally unmark{[&] { drop_marks_from(search.first_mark); }};
  push_mark(mark_of(*entry.index, entry.entry, command));
  return !search.run();
}

void check_existing_entries(std::span<const Sought> entries) {
  const std::vector<Match> matches = probe(entries);
  for (size_t i = 0; i < matches.size(); ++i) {
    const bool is_second = i > 0 && matches[i].sought == matches[i - 1].sought;
    if (is_second || !matches[i].may_be_itself) confirm_duplicate(entries[matches[i].sought]);
  }
}

}  // namespace spindle::pg
