#include "core/snapshot/commit_log.hpp"

#include <algorithm>

namespace spindle::core {
namespace {

constexpr Xid kFirstXid = 3;

Xid after(Xid xid) { return std::max<Xid>(xid + 1, kFirstXid); }

}  // namespace

bool Visibility::sees(Xid xid) const { return precedes(xid, xmax) && std::ranges::count(running, xid) == 0; }

void Visibility::hide(Xid xid, bool has_children) {
  if (precedes(xid, xmin)) xmin = xid;
  if (!precedes(xid, xmax)) return;
  running.push_back(xid);
  children_unlisted = children_unlisted || has_children;
}

void Visibility::tidy() {
  if (precedes(xmax, xmin)) xmax = xmin;
  std::erase_if(running, [this](Xid xid) { return !precedes(xid, xmax); });
  std::ranges::sort(running);
  running.erase(std::unique(running.begin(), running.end()), running.end());
  if (children_unlisted) running_children.clear();
}

void CommitLog::note_xid(Xid xid) {
  if (newest_ == 0 || precedes(newest_, xid)) newest_ = xid;
}

void CommitLog::append(const Commit& commit) {
  Entry& entry = ring_[appended_++ % ring_.size()];
  forgotten_ = std::max(forgotten_, entry.commit.time);
  latest_ = std::max(latest_, commit.time);
  entry = {commit, latest_, newest_};
}

bool CommitLog::rewind(Visibility& snapshot, uint32_t database, Timestamp time) const {
  const auto at = [this](uint64_t position) -> const Entry& { return ring_[position % ring_.size()]; };
  uint64_t first = appended_;
  while (first > 0 && appended_ - first < ring_.size() && at(first - 1).latest > time) --first;
  // By then the clock had passed `time`, so whatever commits no later than that had its xids.
  if (first < appended_ && precedes(at(first).newest_before, snapshot.xmax)) {
    snapshot.xmax = after(at(first).newest_before);
  }
  for (uint64_t position = first; position < appended_; ++position) {
    const Commit& commit = at(position).commit;
    if (commit.database == database && commit.time > time) snapshot.hide(commit.xid, commit.has_children);
  }
  snapshot.tidy();
  return time >= forgotten_;
}

}  // namespace spindle::core
