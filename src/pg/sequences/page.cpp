#include "pg/sequences/page.hpp"

#include "pg/base/handles.hpp"

extern "C" {
#include "access/xlog.h"
#include "access/xloginsert.h"
#include "catalog/pg_sequence.h"
#include "commands/sequence.h"
#include "storage/bufmgr.h"
}

namespace spindle::pg {
namespace {

// Holds the page locked, against PostgreSQL's nextval too.
class LockedPage {
 public:
  explicit LockedPage(Oid sequence)
      : relation_(sequence, NoLock), buffer_(call([this] {
          const Buffer buffer = ReadBuffer(relation_.get(), 0);
          LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
          return buffer;
        })) {}
  LockedPage(const LockedPage&) = delete;
  LockedPage& operator=(const LockedPage&) = delete;
  ~LockedPage() {
    if (std::uncaught_exceptions() == exceptions_) UnlockReleaseBuffer(buffer_);
  }

  [[nodiscard]] core::Position position() const { return {row().last_value, row().log_cnt, row().is_called}; }
  [[nodiscard]] XLogRecPtr version() const { return PageGetLSN(BufferGetPage(buffer_)); }

  // Recovery starts at the last checkpoint, and so would miss an earlier record.
  [[nodiscard]] bool must_log() const { return version() <= GetRedoRecPtr(); }

  void store(const core::Position& position, const std::optional<core::Position>& to_log) const {
    START_CRIT_SECTION();
    MarkBufferDirty(buffer_);
    if (to_log && RelationNeedsWAL(relation_.get())) {
      set(*to_log);
      log_newpage_buffer(buffer_, true);
    }
    set(position);
    END_CRIT_SECTION();
  }

  void overwrite(core::Position position) const {
    position.logged_ahead = 0;
    store(position, position);
  }

 private:
  [[nodiscard]] FormData_pg_sequence_data& row() const {
    Page page = BufferGetPage(buffer_);
    HeapTupleData tuple{};
    tuple.t_data = reinterpret_cast<HeapTupleHeader>(PageGetItem(page, PageGetItemId(page, FirstOffsetNumber)));
    return *reinterpret_cast<Form_pg_sequence_data>(GETSTRUCT(&tuple));
  }

  void set(const core::Position& position) const {
    row().last_value = position.last_value;
    row().log_cnt = position.logged_ahead;
    row().is_called = position.is_called;
  }

  OpenRelation relation_;
  Buffer buffer_;
  int exceptions_ = std::uncaught_exceptions();
};

std::optional<ValueBlock> advance(Oid sequence, const core::Series& series, int64_t wanted) {
  const LockedPage page{sequence};
  const auto grant = core::draw(series, page.position(), wanted, page.must_log());
  if (!grant) return std::nullopt;
  page.store(grant->position, grant->to_log);
  return ValueBlock{grant->first, grant->count, page.version()};
}

void flush_through(XLogRecPtr record) {
  call([=] { XLogFlush(record); });
}

}  // namespace

core::Series series_of(Oid sequence) {
  return call([=] {
    HeapTuple tuple = SearchSysCache1(SEQRELID, ObjectIdGetDatum(sequence));
    if (tuple == nullptr) elog(ERROR, "relation %u is not a sequence", sequence);
    const auto* form = reinterpret_cast<Form_pg_sequence>(GETSTRUCT(tuple));
    const core::Series series{form->seqincrement, form->seqmin, form->seqmax, form->seqcache, form->seqcycle};
    ReleaseSysCache(tuple);
    return series;
  });
}

ValueBlock take_block(Oid sequence, int64_t wanted) {
  const core::Series series = series_of(sequence);
  const auto block = advance(sequence, series, wanted);
  if (!block) {
    throw Error{
        ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED,
        fmt::format("nextval: reached {} value of sequence \"{}\" ({})", series.increment > 0 ? "maximum" : "minimum",
                    call([=] { return get_rel_name(sequence); }), series.limit())};
  }
  flush_through(block->version);
  return *block;
}

void put_back(Oid sequence, const ValueBlock& unused) {
  const core::Series series = series_of(sequence);
  const LockedPage page{sequence};
  const core::Position position = page.position();
  const int64_t last_granted = series.step(unused.first, unused.count - 1);
  if (page.version() != unused.version || !position.is_called || position.last_value != last_granted) return;
  page.overwrite({.last_value = series.step(unused.first, -1), .is_called = true});
}

core::Position read_position(Oid sequence) { return LockedPage{sequence}.position(); }

void write_position(Oid sequence, core::Position position) { LockedPage{sequence}.overwrite(position); }

void exhaust_copy(Oid sequence) {
  write_position(sequence, {.last_value = series_of(sequence).limit(), .is_called = true});
}

void flush_draws(Oid sequence) {
  const XLogRecPtr version = LockedPage{sequence}.version();
  flush_through(version);
}

}  // namespace spindle::pg
