#include "pg/rows/row_codec.hpp"

#include <unordered_map>

#include "pg/compat.hpp"
#include "pg/rows/nested_values.hpp"

extern "C" {
#include "access/detoast.h"
#include "access/transam.h"
#include "catalog/pg_authid.h"
#include "utils/typcache.h"
}

namespace spindle::pg {
namespace {

bool is_object_name(Oid type) {
  switch (type) {
    case REGCLASSOID:
    case REGCOLLATIONOID:
    case REGCONFIGOID:
    case REGDICTIONARYOID:
    case REGNAMESPACEOID:
    case REGOPEROID:
    case REGOPERATOROID:
    case REGPROCOID:
    case REGPROCEDUREOID:
    case REGROLEOID:
    case REGTYPEOID:
    case ACLITEMOID:
      return true;
    default:
      return false;
  }
}

bool contains_object_name(Oid type) {
  if (type == InvalidOid) return false;
  if (type < FirstUnpinnedObjectId) return is_object_name(type) || is_object_name(get_element_type(type));
  type = getBaseType(type);
  if (const Oid table = get_typ_typrelid(type)) {
    TupleDesc fields = lookup_rowtype_tupdesc_copy(get_rel_type_id(table), -1);
    for (int i = 0; i < fields->natts; ++i) {
      if (contains_object_name(TupleDescAttr(fields, i)->atttypid)) return true;
    }
  }
  return is_object_name(type) || contains_object_name(get_element_type(type)) ||
         contains_object_name(get_range_subtype(type)) || contains_object_name(get_multirange_range(type));
}

// Whether a stored value of the type (not a domain) may hold an OID that means something else at another site.
bool holds_oids(Oid type) {
  if (is_object_name(type)) return true;
  const bool built_in = type < FirstUnpinnedObjectId;
  if (const Oid element = get_element_type(type); element != InvalidOid) return !built_in || holds_oids(element);
  const char kind = get_typtype(type);
  return kind != TYPTYPE_BASE && (!built_in || kind == TYPTYPE_COMPOSITE);
}

std::string_view bytes_at(const void* start, size_t size) { return {static_cast<const char*>(start), size}; }

}  // namespace

RowCodec::RowCodec(TupleDesc row) {
  columns_.reserve(row->natts);
  for (int i = 0; i < row->natts; ++i) {
    const auto* attribute = TupleDescAttr(row, i);
    if (attribute->attisdropped) {
      columns_.push_back({Form::kDropped, 0, InvalidOid});
    } else {
      add(attribute->atttypid);
    }
  }
}

RowCodec::RowCodec(std::span<const Oid> types) {
  columns_.reserve(types.size());
  for (const Oid type : types) add(type);
}

bool RowCodec::can_carry(Oid type) {
  return type == VOIDOID || (type != RECORDARRAYOID && type != PG_NODE_TREEOID &&
                             call([=] { return get_typtype(type); }) != TYPTYPE_PSEUDO);
}

bool RowCodec::renumbers(Oid type) {
  return call([=] { return contains_object_name(type); });
}

RowCodec::Column RowCodec::describe(Oid type) {
  return call([=] {
    const Oid base = getBaseType(type);
    int16 length = 0;
    bool by_value = false;
    get_typlenbyval(base, &length, &by_value);
    if (holds_oids(base) && get_element_type(base) != InvalidOid) return Column{Form::kArray, length, base};
    if (get_typtype(base) == TYPTYPE_COMPOSITE) return Column{Form::kComposite, length, base};
    if (get_typtype(base) == TYPTYPE_ENUM) return Column{Form::kLabel, length, base};
    if (length < -1 || (base != VOIDOID && holds_oids(base))) return Column{Form::kText, length, base};
    if (by_value) return Column{Form::kByValue, length, base};
    return Column{length > 0 ? Form::kFixed : Form::kVarlena, length, base};
  });
}

void RowCodec::add(Oid type) {
  // Codecs are made for every request, and built-in types never change.
  static std::unordered_map<Oid, Column> built_in;
  const auto known = built_in.find(type);
  const Column column = known != built_in.end() ? known->second : describe(type);
  if (known == built_in.end() && type < FirstUnpinnedObjectId) built_in.emplace(type, column);
  has_text_ = has_text_ || column.form == Form::kText;
  columns_.push_back(column);
}

void RowCodec::write_text(const Column& column, Datum value, core::Writer& out) {
  Oid function = InvalidOid;
  bool is_varlena = false;
  getTypeOutputInfo(column.type, &function, &is_varlena);
  out.put(std::string_view{OidOutputFunctionCall(function, value)});
}

void RowCodec::write(const Datum* values, const bool* nulls, core::Writer& out) const {
  std::optional<PortableText> portable;
  if (has_text_) portable.emplace();
  call([&] {
    out.put(kRowMark);
    for (size_t i = 0; i < columns_.size(); ++i) {
      const Column& column = columns_[i];
      if (column.form == Form::kDropped) continue;
      out.put(nulls[i]);
      if (nulls[i]) continue;
      if (column.form == Form::kByValue) {
        out.append(bytes_at(&values[i], column.length));
      } else if (column.form == Form::kFixed) {
        out.append(bytes_at(DatumGetPointer(values[i]), column.length));
      } else if (column.form == Form::kVarlena) {
        auto* value = reinterpret_cast<varlena*>(DatumGetPointer(values[i]));
        if (VARATT_IS_EXTERNAL(value)) value = detoast_external_attr(value);  // Stays compressed.
        out.put(bytes_at(value, VARSIZE_ANY(value)));
      } else if (column.form == Form::kArray) {
        write_array(values[i], out);
      } else if (column.form == Form::kComposite) {
        write_composite(column.type, values[i], out);
      } else {
        write_text(column, values[i], out);
      }
    }
  });
}

Datum RowCodec::read_value(const Column& column, core::Reader& in) {
  if (column.form == Form::kArray) return read_array(column.type, in);
  if (column.form == Form::kComposite) return read_composite(column.type, in);
  if (column.form == Form::kByValue) {
    Datum stored = 0;
    std::memcpy(&stored, in.take(column.length).data(), column.length);
    const void* place = &stored;
    return fetch_att(place, true, column.length);
  }
  const std::string_view bytes = column.form == Form::kFixed ? in.take(column.length) : in.get<std::string_view>();
  auto* copy = static_cast<char*>(palloc(bytes.size() + 1));  // For alignment, and a text's terminator.
  std::memcpy(copy, bytes.data(), bytes.size());
  copy[bytes.size()] = '\0';
  if (column.form == Form::kFixed || column.form == Form::kVarlena) return PointerGetDatum(copy);
  Oid function = InvalidOid;
  Oid parameter = InvalidOid;
  getTypeInputInfo(column.type, &function, &parameter);
  if (!is_object_name(column.type)) return OidInputFunctionCall(function, copy, parameter, -1);
  // A role may hold the number of an object in a schema that it cannot use. An abort gives the role back too.
  Oid role = InvalidOid;
  int context = 0;
  GetUserIdAndSecContext(&role, &context);
  SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, context | SECURITY_LOCAL_USERID_CHANGE);
  const Datum object = OidInputFunctionCall(function, copy, parameter, -1);
  SetUserIdAndSecContext(role, context);
  return object;
}

void RowCodec::read(core::Reader& in, Datum* values, bool* nulls) const {
  std::optional<PortableText> portable;
  if (has_text_) portable.emplace();
  if (in.get<uint8_t>() != kRowMark) throw core::MalformedMessage{"sites disagree on a row's columns"};
  call([&] {
    for (size_t i = 0; i < columns_.size(); ++i) {
      nulls[i] = columns_[i].form == Form::kDropped || in.get<bool>();
      values[i] = nulls[i] ? 0 : read_value(columns_[i], in);
    }
  });
}

void RowCodec::write(TupleTableSlot* row, core::Writer& out) const {
  if (row->tts_nvalid < row->tts_tupleDescriptor->natts) call([=] { slot_getallattrs(row); });
  write(row->tts_values, row->tts_isnull, out);
}

void RowCodec::read(core::Reader& in, TupleTableSlot* row) const {
  ExecClearTuple(row);
  read(in, row->tts_values, row->tts_isnull);
  ExecStoreVirtualTuple(row);
}

}  // namespace spindle::pg
