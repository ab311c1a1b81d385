#include "core/growth/plan.hpp"

#include <algorithm>

#include "core/growth/cuts.hpp"
#include "core/growth/keyless.hpp"

namespace spindle::core {
namespace {

int64_t segment_count(const Survey& survey) { return static_cast<int64_t>(survey.sizes.size()); }

int64_t segment_limit(const Survey& survey) { return kSegmentsPerHost * static_cast<int64_t>(survey.hosts.size()); }

int64_t segments_needed(const Survey& survey, int64_t capacity) {
  int64_t needed = 0;
  for (const SegmentSize& size : survey.sizes) needed += size.divisible ? parts_needed(size.rows, capacity) : 1;
  return needed;
}

// Plans moves of a keyed table one by one, each on the table as the earlier ones will leave it.
class Rehearsal {
 public:
  explicit Rehearsal(Survey survey) : survey_(std::move(survey)) {}

  std::vector<Move> plan() && {
    while (merge_one()) {
      // Merging made room for a split, which changes what is worth moving.
      if (!overfull_segments(survey_).empty()) return std::move(moves_);
    }
    for (size_t i = 0; i < segments().size(); ++i) {
      if (!survey_.is_host(segments()[i].node)) send(i, survey_.emptiest_host(), Reason::kDrain);
    }
    while (balance_one()) {
    }
    return std::move(moves_);
  }

 private:
  std::vector<Segment>& segments() { return survey_.placement.segments; }
  [[nodiscard]] int64_t rows_of(size_t segment) const { return survey_.sizes[segment].rows; }

  void send(size_t segment, NodeId destination, Reason reason) {
    moves_.push_back({reason, segments()[segment].node, destination, segments()[segment].lower,
                      upper_bound_of(survey_.placement, segment), rows_of(segment)});
    segments()[segment].node = destination;
  }

  bool merge_one() {
    const int64_t shrunken = effective_capacity(survey_) / 2;
    const bool too_many = segment_count(survey_) > segment_limit(survey_);
    std::optional<size_t> best;
    const auto together = [this](size_t left) { return rows_of(left) + rows_of(left + 1); };
    for (size_t left = 0; left + 1 < segments().size(); ++left) {
      // An empty last segment stays beside a full one: ascending keys are about to fill it.
      const bool due = too_many || together(left) <= shrunken || rows_of(left) == 0;
      if (due && (!best || together(left) < together(*best))) best = left;
    }
    if (best) merge(*best, survey_.rows() <= shrunken);
    return best.has_value();
  }

  void merge(size_t left, bool ends_in_one_segment) {
    const size_t right = left + 1;
    const auto claim_to_stay = [&](size_t segment) {
      const NodeId node = segments()[segment].node;
      return std::tuple{survey_.is_host(node), ends_in_one_segment && node == survey_.placement.home, rows_of(segment)};
    };
    const size_t stays = claim_to_stay(left) >= claim_to_stay(right) ? left : right;
    const size_t goes = stays == left ? right : left;
    if (!survey_.is_host(segments()[stays].node)) send(stays, survey_.emptiest_host(), Reason::kDrain);

    const NodeId source = segments()[goes].node;
    const NodeId destination = segments()[stays].node;
    moves_.push_back({Reason::kMerge, source, destination, segments()[left].lower,
                      upper_bound_of(survey_.placement, right), source == destination ? 0 : rows_of(goes)});
    segments()[left].node = destination;
    survey_.sizes[left] = {rows_of(left) + rows_of(right), rows_of(goes) > 0 || survey_.sizes[stays].divisible};
    segments().erase(segments().begin() + static_cast<ptrdiff_t>(right));
    survey_.sizes.erase(survey_.sizes.begin() + static_cast<ptrdiff_t>(right));
  }

  // Sends the emptiest host the segment that evens the rows out most. Differences of up to one segment's capacity
  // come and go as segments fill, so they are left alone.
  bool balance_one() {
    const NodeId taker = survey_.emptiest_host();
    const int64_t tolerated = survey_.placement.holds_rows(taker) ? effective_capacity(survey_) : 0;
    const int64_t taker_rows = survey_.rows_at(taker);
    std::optional<size_t> best;
    double best_gain = 0;
    for (size_t i = 0; i < segments().size(); ++i) {
      const int64_t gap = survey_.rows_at(segments()[i].node) - taker_rows;
      const double gain = static_cast<double>(rows_of(i)) * static_cast<double>(gap - rows_of(i));
      if (gap > tolerated && gain > best_gain) {
        best = i;
        best_gain = gain;
      }
    }
    if (best) send(*best, taker, Reason::kBalance);
    return best.has_value();
  }

  Survey survey_;
  std::vector<Move> moves_;
};

// One move, from each other holder, to the host that has most of the rows.
std::vector<Move> plan_in_one_piece(const Survey& survey) {
  const auto claim = [&](const Host& host) {
    return std::tuple{survey.placement.holds_rows(host.id), survey.rows_at(host.id), host.reachable, -host.load};
  };
  const NodeId keeper = std::ranges::max_element(survey.hosts, {}, claim)->id;
  std::vector<Move> moves;
  for (size_t i = 0; i < survey.sizes.size(); ++i) {
    const auto& [lower, node] = survey.placement.segments[i];
    if (node == keeper) continue;
    moves.push_back({survey.is_host(node) ? Reason::kGather : Reason::kDrain, node, keeper, lower,
                     upper_bound_of(survey.placement, i), survey.sizes[i].rows, true});
  }
  return moves;
}

}  // namespace

int64_t effective_capacity(const Survey& survey) {
  const int64_t limit = std::max(segment_limit(survey), segment_count(survey));
  int64_t capacity = survey.placement.capacity;
  while (segments_needed(survey, capacity) > limit) capacity *= 2;
  return capacity;
}

bool wants_another_host(const Survey& survey) {
  if (survey.hosts.empty()) return true;
  if (!survey.splittable) return false;
  const int64_t capacity = survey.placement.capacity;
  const auto hosts = static_cast<int64_t>(survey.hosts.size());
  if (!survey.placement.keyed()) return parts_needed(survey.rows(), capacity) > hosts;
  return segments_needed(survey, capacity) > std::max(hosts, segment_count(survey));
}

std::vector<size_t> overfull_segments(const Survey& survey) {
  std::vector<size_t> overfull;
  if (!survey.splittable || !survey.placement.keyed() || survey.hosts.empty()) return overfull;
  const int64_t capacity = effective_capacity(survey);
  for (size_t i = 0; i < survey.sizes.size(); ++i) {
    if (survey.sizes[i].divisible && survey.sizes[i].rows > capacity) overfull.push_back(i);
  }
  return overfull;
}

Split split(const Survey& survey, std::span<const Division> divisions) {
  Split result{survey.placement, {}};
  result.placement.advance({});
  std::vector<Segment>& segments = result.placement.segments;
  segments.clear();
  // The table without the new parts, which join it one by one.
  Survey placed = survey;
  std::vector<std::pair<size_t, int64_t>> new_parts;
  for (size_t i = 0; i < survey.sizes.size(); ++i) {
    const Segment& old = survey.placement.segments[i];
    segments.push_back(old);
    if (divisions.empty() || divisions.front().segment != i) continue;
    const std::span parts{divisions.front().parts};
    placed.sizes[i].rows = parts.front().rows;
    for (const Part& part : parts.subspan(1)) {
      new_parts.emplace_back(segments.size(), part.rows);
      segments.push_back({part.lower, old.node});
    }
    divisions = divisions.subspan(1);
  }
  for (const auto& [index, rows] : new_parts) {
    const auto& [lower, source] = segments[index];
    NodeId destination = placed.emptiest_host();
    const bool as_good_here = placed.is_host(source) && placed.rows_at(source) <= placed.rows_at(destination);
    if (as_good_here) destination = source;
    placed.placement.segments.push_back({lower, destination});
    placed.sizes.push_back({rows});
    if (as_good_here) continue;
    result.moves.push_back({Reason::kSplit, source, destination, lower, upper_bound_of(result.placement, index), rows});
  }
  return result;
}

std::vector<Move> plan_moves(const Survey& survey) {
  if (survey.hosts.empty()) return {};
  if (!survey.splittable) return plan_in_one_piece(survey);
  return survey.placement.keyed() ? Rehearsal{survey}.plan() : plan_keyless_moves(survey);
}

std::optional<Placement> without_leavers(const Survey& survey, std::span<const NodeId> leaving) {
  const auto is_done = [&](NodeId node) {
    return std::ranges::find(leaving, node) != leaving.end() && !survey.placement.holds_rows(node);
  };
  Placement next = survey.placement;
  std::erase_if(next.stamps, [&](const Stamp& stamp) { return is_done(stamp.node); });
  if (is_done(next.home)) next.home = next.segments.front().node;
  if (next == survey.placement) return std::nullopt;
  next.advance({});
  return next;
}

}  // namespace spindle::core
