#include "pg/rows/nested_values.hpp"

#include "pg/compat.hpp"
#include "pg/rows/row_codec.hpp"

extern "C" {
#include "funcapi.h"
#include "utils/array.h"
#include "utils/typcache.h"
}

namespace spindle::pg {
namespace {

struct Parts {
  explicit Parts(size_t count)
      : values(static_cast<Datum*>(call([=] { return palloc(count * (sizeof(Datum) + sizeof(bool))); }))),
        nulls(reinterpret_cast<bool*>(values + count)) {}

  Datum* values;
  bool* nulls;
};

TupleDesc fields_of(Oid type) {
  return call([=] { return lookup_rowtype_tupdesc_copy(type, -1); });
}

}  // namespace

void write_array(Datum value, core::Writer& out) {
  ArrayType* array = call([=] { return DatumGetArrayTypeP(value); });
  const auto dimensions = static_cast<size_t>(ARR_NDIM(array));
  out.put(std::vector<int>(ARR_DIMS(array), ARR_DIMS(array) + dimensions),
          std::vector<int>(ARR_LBOUND(array), ARR_LBOUND(array) + dimensions));
  const RowCodec codec{std::span{&ARR_ELEMTYPE(array), 1}};
  ArrayIterator elements = call([=] { return array_create_iterator(array, 0, nullptr); });
  Datum element = 0;
  for (bool is_null = false; array_iterate(elements, &element, &is_null);) codec.write(&element, &is_null, out);
}

Datum read_array(Oid type, core::Reader& in) {
  auto lengths = in.get<std::vector<int>>();
  auto lower_bounds = in.get<std::vector<int>>();
  const int dimensions = static_cast<int>(std::min(lengths.size(), lower_bounds.size()));
  const int count = call([&] { return ArrayGetNItems(dimensions, lengths.data()); });
  const Oid element_type = call([=] { return get_element_type(type); });
  const RowCodec codec{std::span{&element_type, 1}};
  const Parts elements(count);
  for (int i = 0; i < count; ++i) codec.read(in, &elements.values[i], &elements.nulls[i]);
  return call([&] {
    const TypeCacheEntry* element = lookup_type_cache(element_type, 0);
    return PointerGetDatum(construct_md_array(elements.values, elements.nulls, dimensions, lengths.data(),
                                              lower_bounds.data(), element_type, element->typlen, element->typbyval,
                                              element->typalign));
  });
}

void write_composite(Oid type, Datum value, core::Writer& out) {
  TupleDesc fields = fields_of(type);
  const Parts parts(fields->natts);
  call([&] {
    HeapTupleData tuple{};
    tuple.t_data = DatumGetHeapTupleHeader(value);
    tuple.t_len = HeapTupleHeaderGetDatumLength(tuple.t_data);
    heap_deform_tuple(&tuple, fields, parts.values, parts.nulls);
  });
  RowCodec{fields}.write(parts.values, parts.nulls, out);
}

Datum read_composite(Oid type, core::Reader& in) {
  TupleDesc fields = fields_of(type);
  const Parts parts(fields->natts);
  RowCodec{fields}.read(in, parts.values, parts.nulls);
  return call([&] { return HeapTupleGetDatum(heap_form_tuple(fields, parts.values, parts.nulls)); });
}

}  // namespace spindle::pg
