// Reads a dictionary table beneath the planner, which itself needs the dictionary.
#pragma once

#include "pg/base/handles.hpp"

namespace spindle::pg {

// `for (DictionaryScan row{table}; row.next();)`. The columns are NOT NULL. Without a snapshot it sees the latest.
class DictionaryScan {
 public:
  explicit DictionaryScan(Oid table);
  // The row whose primary key is that OID.
  DictionaryScan(Oid table, Oid key, Snapshot snapshot);
  DictionaryScan(const DictionaryScan&) = delete;
  DictionaryScan& operator=(const DictionaryScan&) = delete;
  ~DictionaryScan();

  bool next();
  Datum operator[](int column) const;
  // A text or bytea column.
  [[nodiscard]] std::string bytes(int column) const;

 private:
  Relation table_;
  ScanKeyData key_{};
  SysScanDesc scan_;
  HeapTuple row_ = nullptr;
  int exceptions_ = std::uncaught_exceptions();
};

}  // namespace spindle::pg
