#include "pg/ddl/partial_reads.hpp"

#include "pg/base/names.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/ddl/replay.hpp"

extern "C" {
#include "commands/extension.h"
}

namespace spindle::pg {
namespace {

constexpr const char* kRefusal = "a function that this statement calls at another node cannot read tables";

ExecutorStart_hook_type next_executor_start = nullptr;

// Before detaching a partition, PostgreSQL looks for rows that refer to it. The origin has done so in whole tables.
bool checks_foreign_key(const QueryDesc* query) {
  return query->sourceText != nullptr && std::string_view{query->sourceText}.starts_with("SELECT fk.");
}

void refuse_spread_tables(const QueryDesc* query) {
  if (creating_extension || checks_foreign_key(query)) return;
  for (const RangeTblEntry* range : each<RangeTblEntry>(query->plannedstmt->rtable)) {
    if (range->rtekind != RTE_RELATION || storage_of(range->relid) != Storage::kSpread) continue;
    throw Error{ERRCODE_FEATURE_NOT_SUPPORTED, kRefusal}
        .detail(fmt::format(R"(It would miss other nodes' rows of "{}".)", RelationName::of(range->relid).name))
        .hint("Index a column that a trigger fills, or add the domain's constraint as NOT VALID.");
  }
}

void on_executor_start(QueryDesc* query, int flags) {
  if (is_replaying()) entry([=] { refuse_spread_tables(query); });
  (next_executor_start != nullptr ? next_executor_start : standard_ExecutorStart)(query, flags);
}

}  // namespace

bool is_partial_read(const Error& error) { return error.what() == std::string_view{kRefusal}; }

void install_partial_reads() { next_executor_start = std::exchange(ExecutorStart_hook, on_executor_start); }

}  // namespace spindle::pg
