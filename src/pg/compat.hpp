// Every difference between PostgreSQL 15 and 18 that concerns us.
#pragma once

#include "pg/base/postgres.hpp"

static_assert(PG_VERSION_NUM >= 150000 && PG_VERSION_NUM < 190000, "Spindle needs PostgreSQL 15 to 18");

extern "C" {
#include "libpq/libpq.h"
#include "storage/latch.h"
#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif
}

namespace spindle::pg::compat {

// Waiting

inline WaitEventSet* create_lasting_wait_event_set(int events) {
#if PG_VERSION_NUM >= 170000
  return CreateWaitEventSet(nullptr, events);
#else
  return CreateWaitEventSet(TopMemoryContext, events);
#endif
}

inline bool client_input_is_buffered() {
#if PG_VERSION_NUM >= 170000
  return pq_buffer_remaining_data() > 0;
#else
  return pq_buffer_has_data();
#endif
}

// Storing rows

inline Oid primary_key_index(Relation table) {
#if PG_VERSION_NUM >= 180000
  return RelationGetPrimaryKeyIndex(table, true);
#else
  return RelationGetPrimaryKeyIndex(table);
#endif
}

inline void insert_index_entries(ResultRelInfo* target, TupleTableSlot* row, EState* executor,
                                 [[maybe_unused]] bool only_summarizing) {
#if PG_VERSION_NUM >= 160000
  ExecInsertIndexTuples(target, row, executor, only_summarizing, false, nullptr, NIL, only_summarizing);
#else
  ExecInsertIndexTuples(target, row, executor, false, false, nullptr, NIL);
#endif
}

// Planning

// Schema changes

// Growth

// Nodes and databases

}  // namespace spindle::pg::compat
