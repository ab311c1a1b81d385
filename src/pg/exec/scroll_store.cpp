#include "pg/exec/scroll_store.hpp"

#include <array>

#include "pg/base/error.hpp"

namespace spindle::pg {
namespace {

// After the row's own columns: ctid, xmin, xmax and cmin.
constexpr std::array<Oid, 4> kSystemTypes{TIDOID, XIDOID, XIDOID, CIDOID};

}  // namespace

ScrollStore::ScrollStore(TupleDesc shape) : columns_(shape->natts) {
  call([&] {
    TupleDesc wider = CreateTemplateTupleDesc(columns_ + static_cast<int>(kSystemTypes.size()));
    auto column = static_cast<AttrNumber>(columns_);
    for (AttrNumber own = column; own > 0; --own) TupleDescCopyEntry(wider, own, shape, own);
    for (const Oid type : kSystemTypes) TupleDescInitEntry(wider, ++column, nullptr, type, -1, 0);
    stored_ = MakeSingleTupleTableSlot(wider, &TTSOpsMinimalTuple);
    rows_ = tuplestore_begin_heap(true, false, work_mem);
  });
}

std::optional<RowHeader> ScrollStore::move(bool forwards, TupleTableSlot* row) {
  return call([&]() -> std::optional<RowHeader> {
    // Adding leaves the tuplestore beyond the new row.
    if (std::exchange(just_added_, false) && !forwards) tuplestore_advance(rows_, false);
    if (!tuplestore_gettupleslot(rows_, forwards, false, stored_)) return std::nullopt;
    slot_getallattrs(stored_);
    std::copy_n(stored_->tts_values, columns_, row->tts_values);
    std::copy_n(stored_->tts_isnull, columns_, row->tts_isnull);
    const Datum* system = stored_->tts_values + columns_;
    row->tts_tid = *reinterpret_cast<ItemPointer>(DatumGetPointer(system[0]));
    return RowHeader{DatumGetTransactionId(system[1]), DatumGetTransactionId(system[2]), DatumGetCommandId(system[3])};
  });
}

void ScrollStore::add(const TupleTableSlot* row, const RowHeader& header) {
  const std::array system{PointerGetDatum(&row->tts_tid), TransactionIdGetDatum(header.xmin),
                          TransactionIdGetDatum(header.xmax), CommandIdGetDatum(header.command)};
  ExecClearTuple(stored_);
  std::ranges::copy(system, std::copy_n(row->tts_values, columns_, stored_->tts_values));
  std::fill_n(std::copy_n(row->tts_isnull, columns_, stored_->tts_isnull), system.size(), false);
  call([this] { tuplestore_putvalues(rows_, stored_->tts_tupleDescriptor, stored_->tts_values, stored_->tts_isnull); });
  just_added_ = true;
}

void ScrollStore::rewind() {
  just_added_ = false;
  call([this] { tuplestore_rescan(rows_); });
}

void ScrollStore::clear() {
  just_added_ = false;
  call([this] { tuplestore_clear(rows_); });
}

void ScrollStore::end() {
  call([this] { tuplestore_end(rows_); });
}

}  // namespace spindle::pg
