#include "pg/catalog/layout.hpp"

extern "C" {
#include "utils/typcache.h"
}

namespace spindle::pg {
namespace {

KeyColumn key_column(Oid relid, const std::string& name) {
  KeyColumn column{};
  column.attribute = call([&] { return get_attnum(relid, name.c_str()); });
  if (column.attribute <= 0) {
    throw Error{ERRCODE_UNDEFINED_COLUMN, fmt::format("key column \"{}\" does not exist", name)};
  }
  TypeCacheEntry* type = call([&] {
    int32 modifier = 0;
    get_atttypetypmodcoll(relid, column.attribute, &column.type, &modifier, &column.collation);
    return lookup_type_cache(column.type, TYPECACHE_BTREE_OPFAMILY | TYPECACHE_CMP_PROC_FINFO);
  });
  if (type->cmp_proc_finfo.fn_oid == InvalidOid) {
    throw Error{ERRCODE_UNDEFINED_FUNCTION, fmt::format("key column \"{}\" has a type without an ordering", name)};
  }
  column.operator_family = type->btree_opf;
  column.operator_type = type->btree_opintype;
  column.compare = &type->cmp_proc_finfo;
  return column;
}

// By the base type: a bound need not satisfy the domain's constraints, which are users' code besides.
NullableDatum value_of(const std::optional<std::string>& text, Oid type) {
  if (!text) return {0, true};
  return {call([&] {
            Oid function = InvalidOid;
            Oid parameter = InvalidOid;
            getTypeInputInfo(getBaseType(type), &function, &parameter);
            return OidInputFunctionCall(function, const_cast<char*>(text->c_str()), parameter, -1);
          }),
          false};
}

}  // namespace

const Layout::Resolved& Layout::resolved() const {
  if (resolved_) return *resolved_;
  auto made = std::make_unique<Resolved>();
  for (const std::string& name : placement_.key) made->key.push_back(key_column(relid_, name));
  if (placement_.keyed() && placement_.segments.size() > 1) {
    const PortableText portable;
    const Scoped in{CurrentMemoryContext, made->memory.get()};
    for (size_t segment = 1; segment < placement_.segments.size(); ++segment) {
      for (size_t column = 0; column < made->key.size(); ++column) {
        made->bounds.push_back(value_of(placement_.segments[segment].lower.at(column), made->key[column].type));
      }
    }
  }
  resolved_ = std::move(made);
  return *resolved_;
}

size_t Layout::segment_of(TupleTableSlot* row) const {
  if (placement_.segments.size() == 1) return 0;
  const auto& columns = key();
  return placement_.segment_of([&](size_t segment) {
    return call([&] {
      for (size_t i = 0; i < columns.size(); ++i) {
        bool is_null = false;
        const Datum value = slot_getattr(row, columns[i].attribute, &is_null);
        const NullableDatum lower = bound(segment, i);
        const int order =
            is_null || lower.isnull
                ? static_cast<int>(is_null) - static_cast<int>(lower.isnull)
                : DatumGetInt32(FunctionCall2Coll(columns[i].compare, columns[i].collation, value, lower.value));
        if (order != 0) return order;
      }
      return 0;
    });
  });
}

core::Key Layout::key_of(TupleTableSlot* row) const {
  const auto& columns = key();
  const PortableText portable;
  core::Key values;
  for (const KeyColumn& column : columns) {
    const char* text = call([&]() -> char* {
      bool is_null = false;
      const Datum value = slot_getattr(row, column.attribute, &is_null);
      if (is_null) return nullptr;
      Oid function = InvalidOid;
      bool is_varlena = false;
      getTypeOutputInfo(column.type, &function, &is_varlena);
      return OidOutputFunctionCall(function, value);
    });
    values.push_back(text != nullptr ? std::optional<std::string>{text} : std::nullopt);
  }
  return values;
}

}  // namespace spindle::pg
