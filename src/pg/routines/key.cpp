#include "pg/routines/key.hpp"

#include <array>

extern "C" {
#include "access/nbtree.h"
#include "catalog/pg_proc.h"
#include "funcapi.h"
#include "parser/parse_coerce.h"
#include "utils/varlena.h"
}

namespace spindle::pg {
namespace {

// Empty if the text is no such list.
std::vector<std::string> identifiers_in(std::string_view text, char separator) {
  std::string scratch{text};
  List* parts = NIL;
  if (!call([&] { return SplitIdentifierString(scratch.data(), separator, &parts); })) return {};
  std::vector<std::string> names;
  for (const char* part : each<char>(parts)) names.emplace_back(part);
  return names;
}

int position_of(const std::string& parameter, FunctionCallInfo fcinfo) {
  const Oid routine = fcinfo->flinfo->fn_oid;
  char** names = nullptr;
  const int named = call([&] {
    HeapTuple row = SearchSysCacheCopy1(PROCOID, ObjectIdGetDatum(routine));
    bool is_null = false;
    return get_func_input_arg_names(SysCacheGetAttr(PROCOID, row, Anum_pg_proc_proargnames, &is_null),
                                    SysCacheGetAttr(PROCOID, row, Anum_pg_proc_proargmodes, &is_null), &names);
  });
  for (int i = 0; i < fcinfo->nargs; ++i) {
    if ((i < named && names[i] != nullptr && parameter == names[i]) || parameter == fmt::format("${}", i + 1)) return i;
  }
  throw Error{ERRCODE_UNDEFINED_PARAMETER, fmt::format(R"(sd.key names "{}", which is no input parameter of {})",
                                                       parameter, call([=] { return get_func_name(routine); }))};
}

Oid comparison_with(const KeyColumn& column, Oid type) {
  return call([&] {
    const Oid right = IsBinaryCoercible(type, column.operator_type) ? column.operator_type : getBaseType(type);
    return get_opfamily_proc(column.operator_family, column.operator_type, right, BTORDER_PROC);
  });
}

}  // namespace

std::optional<KeyDeclaration> KeyDeclaration::parse(std::string_view text) {
  const size_t open = text.rfind('(');
  if (open == std::string_view::npos || !text.ends_with(')')) return std::nullopt;
  KeyDeclaration declared{std::string{text.substr(0, open)},
                          identifiers_in(text.substr(open + 1, text.size() - open - 2), ',')};
  if (declared.parameters.empty() || identifiers_in(declared.table, '.').empty()) return std::nullopt;
  return declared;
}

CallKey::CallKey(const KeyDeclaration& declaration, FunctionCallInfo fcinfo)
    : table_(call([&] {
        List* name = textToQualifiedNameList(cstring_to_text(declaration.table.c_str()));
        return RangeVarGetRelid(makeRangeVarFromNameList(name), AccessShareLock, false);
      })),
      fcinfo_(fcinfo) {
  for (const std::string& parameter : declaration.parameters) positions_.push_back(position_of(parameter, fcinfo));
}

std::optional<core::NodeId> CallKey::node_in(const Layout& layout) const {
  std::array<Datum, INDEX_MAX_KEYS> values{};
  std::array<bool, INDEX_MAX_KEYS> nulls{};
  std::vector<KeyCondition> equalities;
  for (uint16_t i = 0; i < std::min({positions_.size(), layout.key().size(), values.size()}); ++i) {
    const Oid compare = comparison_with(layout.key()[i], get_fn_expr_argtype(fcinfo_->flinfo, positions_[i]));
    if (compare == InvalidOid) break;
    values[i] = fcinfo_->args[positions_[i]].value;
    nulls[i] = fcinfo_->args[positions_[i]].isnull;
    equalities.push_back({i, BTEqualStrategyNumber, false, compare, i});
  }
  const auto nodes = nodes_for({table_, {}, {equalities}}, layout, {values.data(), nulls.data()});
  return nodes.size() == 1 ? std::optional{nodes.front()} : std::nullopt;
}

}  // namespace spindle::pg
