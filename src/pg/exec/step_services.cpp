#include "pg/exec/step_services.hpp"

#include <map>

#include "pg/exec/step_reads.hpp"
#include "pg/exec/step_run.hpp"

extern "C" {
#include "utils/resowner.h"
}

namespace spindle::pg {
namespace {

// It belongs to the transaction, not to the current savepoint: the origin's cursor may be older than that.
class Cursor {
 public:
  Cursor(std::string_view statement, core::Reader& parameters, const Admission& admission);

  // Returns whether that was the last block.
  bool write_block(const BlockRequest& request, core::Writer& reply);
  void close();

 private:
  template <class F>
  void within(F work);

  ResourceOwner resources_ = call([] { return ResourceOwnerCreate(TopTransactionResourceOwner, "spindle step"); });
  MemoryContext memory_ =
      call([] { return AllocSetContextCreateInternal(TopTransactionContext, "spindle step", ALLOCSET_DEFAULT_SIZES); });
  StepRun* run_ = nullptr;
};

std::map<uint64_t, Cursor> cursors;

template <class F>
void Cursor::within(F work) {
  const Scoped owner{CurrentResourceOwner, resources_};
  const Scoped in{CurrentMemoryContext, memory_};
  try {
    work();
  } catch (...) {
    // The rollback that follows frees whatever the failed executor held.
    if (IsSubTransaction()) {
      ResourceOwnerNewParent(resources_, CurTransactionResourceOwner);
      MemoryContextSetParent(memory_, CurTransactionContext);
    }
    throw;
  }
}

Cursor::Cursor(std::string_view statement, core::Reader& parameters, const Admission& admission) {
  auto step = PreparedStep::find(statement);
  within([&] {
    const size_t count = step->parameter_types().size();
    auto* values = static_cast<Datum*>(call([=] { return palloc(count * (sizeof(Datum) + sizeof(bool))); }));
    auto* nulls = reinterpret_cast<bool*>(values + count);
    step->parameter_codec().read(parameters, values, nulls);
    run_ = make_in<StepRun>(memory_, std::move(step), values, nulls, admission);
  });
}

bool Cursor::write_block(const BlockRequest& request, core::Writer& reply) {
  core::Writer rows;
  bool last = false;
  MemoryContext scratch = CurrentMemoryContext;
  within([&] {
    for (uint32_t count = 0; !last && count < request.most_rows && rows.size() < request.most_bytes; ++count) {
      TupleTableSlot* row = run_->next();
      last = row == nullptr;
      const Scoped in{CurrentMemoryContext, scratch};
      if (!last) run_->result_codec().write(row, rows);
    }
  });
  reply.put(Block{last, run_->rows_written(), rows.bytes(), last ? run_->take_strays() : std::vector<Stray>{}});
  return last;
}

void Cursor::close() {
  within([this] { run_->end(); });
  call([this] {
    for (const auto phase : {RESOURCE_RELEASE_BEFORE_LOCKS, RESOURCE_RELEASE_LOCKS, RESOURCE_RELEASE_AFTER_LOCKS}) {
      ResourceOwnerRelease(resources_, phase, true, false);
    }
    ResourceOwnerDelete(resources_);
    MemoryContextDelete(memory_);
  });
}

// Out of the map while it works, so that a failed cursor is never touched again.
void serve_block(Cursor cursor, const BlockRequest& request, core::Writer& reply) {
  if (cursor.write_block(request, reply)) return cursor.close();
  cursors.emplace(request.cursor, cursor);
  stay_in_transaction();
}

void admit_step(core::Reader& request, core::Writer& reply) {
  const Admission admission = admit(request.get<AdmissionRequest>(), {});
  admission.release();
  reply.put(admission.correction);
}

void open_step(core::Reader& request, core::Writer& reply) {
  const auto asked = request.get<AdmissionRequest>();
  const auto block = request.get<BlockRequest>();
  const auto statement = request.get<std::string_view>();
  const Admission admission = admit(asked, reads_of_step(statement, request));
  reply.put(admission.correction);
  if (admission.correction) return;
  const Cursor cursor{statement, request, admission};
  admission.release();
  serve_block(cursor, block, reply);
}

void continue_step(core::Reader& request, core::Writer& reply) {
  const auto block = request.get<BlockRequest>();
  auto cursor = cursors.extract(block.cursor);
  if (!cursor) throw Error{ERRCODE_INVALID_CURSOR_STATE, "this node's part of the query was lost to an earlier error"};
  serve_block(cursor.mapped(), block, reply);
}

void close_step(core::Reader& request, core::Writer& /*reply*/) {
  if (auto cursor = cursors.extract(request.get<uint64_t>())) cursor.mapped().close();
}

void on_transaction_event(XactEvent event, void* /*unused*/) {
  if (event == XACT_EVENT_ABORT) cursors.clear();
  if (event != XACT_EVENT_PRE_COMMIT && event != XACT_EVENT_PRE_PREPARE) return;
  entry([] {
    while (!cursors.empty()) cursors.extract(cursors.begin()).mapped().close();
  });
}

}  // namespace

const Service kAdmitStep{"step.admit", admit_step};
const Service kOpenStep{"step.open", open_step};
const Service kContinueStep{"step.continue", continue_step};
const Service kCloseStep{"step.close", close_step};

void install_step_cursors() { RegisterXactCallback(on_transaction_event, nullptr); }

}  // namespace spindle::pg
