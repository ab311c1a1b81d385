#include "pg/routines/object_name.hpp"

#include "pg/base/handles.hpp"

extern "C" {
#include "access/transam.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_proc.h"
}

namespace spindle::pg {
namespace {

ObjectName name_of(Oid catalog, Oid object) {
  if (object < FirstGenbkiObjectId) return {object};
  const auto attribute = [=](AttrNumber (*which)(Oid)) {
    return call([=] {
      const int cache = get_object_catcache_oid(catalog);
      HeapTuple row = SearchSysCacheCopy1(cache, ObjectIdGetDatum(object));
      if (row == nullptr) elog(ERROR, "cache lookup failed for object %u", object);
      bool is_null = false;
      return SysCacheGetAttr(cache, row, which(catalog), &is_null);
    });
  };
  const Oid schema = DatumGetObjectId(attribute(get_object_attnum_namespace));
  return {InvalidOid, call([=] { return get_namespace_name(schema); }),
          NameStr(*DatumGetName(attribute(get_object_attnum_name)))};
}

Datum schema_of(const ObjectName& object) { return ObjectIdGetDatum(get_namespace_oid(object.schema.c_str(), false)); }

Oid found(Oid id, int sqlstate, const char* kind, const ObjectName& object) {
  if (id != InvalidOid) return id;
  throw Error{sqlstate, fmt::format(R"({} "{}.{}" does not exist)", kind, object.schema, object.name)};
}

}  // namespace

ObjectName ObjectName::of_type(Oid type) { return name_of(TypeRelationId, type); }

ObjectName ObjectName::of_collation(Oid collation) { return name_of(CollationRelationId, collation); }

Oid ObjectName::resolve_type() const {
  if (name.empty()) return built_in;
  const Oid type = call([this] {
    return GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(name.c_str()), schema_of(*this));
  });
  return found(type, ERRCODE_UNDEFINED_OBJECT, "type", *this);
}

Oid ObjectName::resolve_collation() const {
  if (name.empty()) return built_in;
  const auto site = ActingAs::superuser();
  return call([this] {
    List* parts = lappend(lappend(NIL, makeString(pstrdup(schema.c_str()))), makeString(pstrdup(name.c_str())));
    return get_collation_oid(parts, false);
  });
}

RoutineName RoutineName::of(Oid routine) {
  Oid* types = nullptr;
  int count = 0;
  call([&] { get_func_signature(routine, &types, &count); });
  RoutineName named{name_of(ProcedureRelationId, routine), {}};
  std::transform(types, types + count, std::back_inserter(named.parameter_types), ObjectName::of_type);
  return named;
}

Oid RoutineName::resolve() const {
  if (name.name.empty()) return name.built_in;
  std::vector<Oid> types;
  std::ranges::transform(parameter_types, std::back_inserter(types), &ObjectName::resolve_type);
  const Oid routine = call([&] {
    return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name.name.c_str()),
                           PointerGetDatum(buildoidvector(types.data(), static_cast<int>(types.size()))),
                           schema_of(name));
  });
  return found(routine, ERRCODE_UNDEFINED_FUNCTION, "routine", name);
}

}  // namespace spindle::pg
