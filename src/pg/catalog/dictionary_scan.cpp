#include "pg/catalog/dictionary_scan.hpp"

#include "pg/compat.hpp"

extern "C" {
#include "utils/fmgroids.h"
}

namespace spindle::pg {

DictionaryScan::DictionaryScan(Oid table)
    : table_(call([=] { return table_open(table, AccessShareLock); })),
      scan_(call([this] { return systable_beginscan(table_, InvalidOid, false, nullptr, 0, nullptr); })) {}

DictionaryScan::DictionaryScan(Oid table, Oid key, Snapshot snapshot)
    : table_(call([=] { return table_open(table, AccessShareLock); })), scan_(call([&] {
        ScanKeyInit(&key_, 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(key));
        return systable_beginscan(table_, compat::primary_key_index(table_), true, snapshot, 1, &key_);
      })) {}

DictionaryScan::~DictionaryScan() {
  if (std::uncaught_exceptions() != exceptions_) return;
  systable_endscan(scan_);
  table_close(table_, AccessShareLock);
}

bool DictionaryScan::next() {
  row_ = call([this] { return systable_getnext(scan_); });
  return row_ != nullptr;
}

Datum DictionaryScan::operator[](int column) const {
  bool is_null = false;
  return heap_getattr(row_, column, RelationGetDescr(table_), &is_null);
}

std::string DictionaryScan::bytes(int column) const {
  const varlena* value = call([&] { return PG_DETOAST_DATUM_PACKED((*this)[column]); });
  return {VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value)};
}

}  // namespace spindle::pg
