#include "pg/rows/row_header.hpp"

#include "pg/base/error.hpp"

namespace spindle::pg {

RowHeader RowHeader::of(TupleTableSlot* stored) {
  const HeapTupleHeaderData* header = call([=] { return ExecFetchSlotHeapTuple(stored, false, nullptr)->t_data; });
  return {HeapTupleHeaderGetRawXmin(header), HeapTupleHeaderGetRawXmax(header), HeapTupleHeaderGetRawCommandId(header),
          (header->t_infomask & HEAP_UPDATED) != 0};
}

void RowHeader::put_on(TupleTableSlot* row) const {
  if (row->tts_ops->get_heap_tuple == nullptr) return;
  HeapTuple tuple = call([=] { return ExecFetchSlotHeapTuple(row, true, nullptr); });
  // Until now its header was that of a composite value, whose fields lie in the same place.
  HeapTupleHeader header = tuple->t_data;
  header->t_infomask = (header->t_infomask & ~HEAP_XACT_MASK) | HEAP_XMAX_INVALID | (from_update ? HEAP_UPDATED : 0);
  header->t_choice.t_heap = {xmin, xmax, {command}};
  tuple->t_self = header->t_ctid = row->tts_tid;
  tuple->t_tableOid = row->tts_tableOid;
}

}  // namespace spindle::pg
