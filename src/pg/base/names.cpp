#include "pg/base/names.hpp"

#include "pg/base/handles.hpp"

namespace spindle::pg {

RelationName RelationName::of(Oid relid) {
  const char* name = call([=] { return get_rel_name(relid); });
  if (name == nullptr) throw Error{ERRCODE_UNDEFINED_TABLE, fmt::format("relation with OID {} does not exist", relid)};
  return {call([=] { return get_namespace_name(get_rel_namespace(relid)); }), name};
}

Oid RelationName::resolve(LOCKMODE lock) const {
  const auto site = ActingAs::superuser();
  return call([&] {
    RangeVar* relation = makeRangeVar(const_cast<char*>(schema.c_str()), const_cast<char*>(name.c_str()), -1);
    return RangeVarGetRelid(relation, lock, false);
  });
}

std::string RelationName::quoted() const { return quoted_identifier(schema) + "." + quoted_identifier(name); }

std::string quoted_identifier(const std::string& name) {
  return call([&] { return quote_identifier(name.c_str()); });
}

std::string quoted_literal(const std::string& text) {
  return call([&] { return quote_literal_cstr(text.c_str()); });
}

std::string text_of(Datum value) {
  return call([=] { return TextDatumGetCString(value); });
}

}  // namespace spindle::pg
