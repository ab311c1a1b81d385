#include "pg/ddl/table_rows.hpp"

#include "pg/base/handles.hpp"
#include "pg/base/names.hpp"

extern "C" {
#include "executor/spi.h"
}

namespace spindle::pg {

void for_each_row(Relation table, const std::vector<AttrNumber>& columns,
                  const std::function<void(TupleTableSlot*)>& visit) {
  constexpr long kRowsPerFetch = 1000;
  TupleDesc shape = RelationGetDescr(table);
  std::string list;
  for (const AttrNumber column : columns) {
    list += (list.empty() ? "" : ", ") + quoted_identifier(NameStr(TupleDescAttr(shape, column - 1)->attname));
  }
  const std::string sql = fmt::format("SELECT {} FROM ONLY {}", list, RelationName::of(table->rd_id).quoted());
  TupleTableSlot* row = call([=] { return MakeSingleTupleTableSlot(shape, &TTSOpsVirtual); });
  Portal cursor = nullptr;
  {
    const ActingAs owner{table->rd_rel->relowner, SECURITY_NOFORCE_RLS};
    cursor = call([&] {
      SPI_connect();
      PushActiveSnapshot(GetLatestSnapshot());
      return SPI_cursor_open_with_args(nullptr, sql.c_str(), 0, nullptr, nullptr, nullptr, true, CURSOR_OPT_NO_SCROLL);
    });
  }
  for (bool more = true; more;) {
    call([=] { SPI_cursor_fetch(cursor, true, kRowsPerFetch); });
    SPITupleTable* fetched = SPI_tuptable;
    for (HeapTuple values : std::span{fetched->vals, fetched->numvals}) {
      ExecStoreAllNullTuple(row);
      for (int position = 0; const AttrNumber column : columns) {
        row->tts_values[column - 1] = SPI_getbinval(values, fetched->tupdesc, ++position, &row->tts_isnull[column - 1]);
      }
      visit(row);
    }
    more = fetched->numvals > 0;
    SPI_freetuptable(fetched);
  }
  call([=] {
    SPI_cursor_close(cursor);
    PopActiveSnapshot();
    SPI_finish();
    ExecDropSingleTupleTableSlot(row);
  });
}

}  // namespace spindle::pg
