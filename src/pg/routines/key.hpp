// The key that a routine is declared to work on: `SET sd.key = 'account(payer)'` names a table, and the parameters
// that hold the leading columns of its key, by name or as $1.
#pragma once

#include "pg/exec/pruning.hpp"

namespace spindle::pg {

struct KeyDeclaration {
  std::string table;
  std::vector<std::string> parameters;

  // Empty if the text has another form.
  static std::optional<KeyDeclaration> parse(std::string_view text);
};

// The key of one call.
class CallKey {
 public:
  // Locks the table. Throws if there is no such table or parameter.
  CallKey(const KeyDeclaration& declaration, FunctionCallInfo fcinfo);

  [[nodiscard]] Oid table() const { return table_; }
  // Empty unless one node has all the rows with this key.
  [[nodiscard]] std::optional<core::NodeId> node_in(const Layout& layout) const;

 private:
  Oid table_;
  FunctionCallInfo fcinfo_;
  std::vector<int> positions_;
};

}  // namespace spindle::pg
