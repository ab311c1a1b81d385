#include "pg/base/relation_changes.hpp"

#include "pg/base/error.hpp"

extern "C" {
#include "utils/inval.h"
}

namespace spindle::pg {
namespace {

std::vector<std::function<void(Oid)>> watchers;

void tell_watchers(Datum /*unused*/, Oid relid) {
  for (const auto& watcher : watchers) watcher(relid);
}

}  // namespace

void watch_relations(std::function<void(Oid relid)> watcher) {
  if (watchers.empty()) call([] { CacheRegisterRelcacheCallback(tell_watchers, 0); });
  watchers.push_back(std::move(watcher));
}

}  // namespace spindle::pg
