#include "pg/base/settings.hpp"

#include <climits>

#include "pg/base/postgres.hpp"

extern "C" {
#include "utils/plancache.h"
}

namespace spindle::pg {

Settings settings;

namespace {

void replan_if_changed(bool local_only, void* /*extra*/) {
  if (local_only != settings.local_only) ResetPlanCache();
}

}  // namespace

void define_settings() {
  DefineCustomIntVariable("sd.segment_capacity", "Rows at which a new table's segment splits.", nullptr,
                          &settings.segment_capacity, settings.segment_capacity, 2, INT_MAX, PGC_USERSET, 0, nullptr,
                          nullptr, nullptr);
  constexpr int kMostFilterMemoryKb = 1000 * 1024;  // A filter travels in one message.
  DefineCustomIntVariable("sd.filter_memory", "Shared memory for finding the node of a unique value.", nullptr,
                          &settings.filter_memory_kb, settings.filter_memory_kb, 0, kMostFilterMemoryKb, PGC_SIGHUP,
                          GUC_UNIT_KB, nullptr, nullptr, nullptr);
  DefineCustomBoolVariable("sd.local_only", "Queries see only the rows that this site stores.", nullptr,
                           &settings.local_only, settings.local_only, PGC_USERSET, 0, nullptr, replan_if_changed,
                           nullptr);
  DefineCustomBoolVariable("sd.propagate_ddl", "Schema changes run at every site.", nullptr, &settings.propagate_ddl,
                           settings.propagate_ddl, PGC_SUSET, GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE, nullptr, nullptr,
                           nullptr);
  DefineCustomBoolVariable("sd.participant", "The connection works for another site.", nullptr, &settings.participant,
                           settings.participant, PGC_SU_BACKEND, GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE, nullptr, nullptr,
                           nullptr);
  constexpr int kMostSkewMs = 60'000;
  constexpr int kForTests = GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE;
  DefineCustomIntVariable("sd.clock_skew", "For tests: how far this site's clock is ahead.", nullptr,
                          &settings.clock_skew_ms, 0, -kMostSkewMs, kMostSkewMs, PGC_SUSET, kForTests | GUC_UNIT_MS,
                          nullptr, nullptr, nullptr);
  DefineCustomStringVariable("sd.fail_at", "For tests: the fault point that raises an error.", nullptr,
                             &settings.fail_at, "", PGC_SUSET, kForTests, nullptr, nullptr, nullptr);
  DefineCustomStringVariable("sd.pause_at", "For tests: the fault point at which backends wait.", nullptr,
                             &settings.pause_at, "", PGC_SUSET, kForTests, nullptr, nullptr, nullptr);
  MarkGUCPrefixReserved("sd");
}

}  // namespace spindle::pg
