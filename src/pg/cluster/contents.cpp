#include "pg/cluster/contents.hpp"

#include "pg/base/postgres.hpp"

extern "C" {
#include "access/transam.h"
}

namespace spindle::pg {

std::string user_relations(std::string_view kinds) {
  return fmt::format(R"(
    SELECT oid, oid::regclass::text AS name FROM pg_class c
    WHERE oid >= {} AND strpos('{}', relkind::text) > 0 AND relpersistence <> 't' AND NOT EXISTS (
      SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e'))",
                     FirstNormalObjectId, kinds);
}

std::string some_user_object() {
  // An object in a schema depends on it. The catalogs are those of objects that need no schema.
  std::string objects = R"(
    SELECT classid, objid FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass
      AND refobjid::regnamespace::text !~ '^pg_(toast_)?temp_'
    UNION ALL SELECT tableoid, oid FROM pg_namespace WHERE nspname !~ '^pg_'
    UNION ALL SELECT tableoid, oid FROM pg_proc WHERE pronamespace = 'pg_catalog'::regnamespace
    UNION ALL SELECT tableoid, oid FROM pg_extension WHERE extname <> 'spindle')";
  for (const char* catalog : {"pg_am", "pg_cast", "pg_default_acl", "pg_event_trigger", "pg_foreign_data_wrapper",
                              "pg_language", "pg_largeobject_metadata", "pg_publication", "pg_transform"}) {
    objects += fmt::format(" UNION ALL SELECT tableoid, oid FROM {}", catalog);
  }
  return fmt::format(R"(
    SELECT pg_describe_object(classid, objid, 0) FROM ({}) object
    WHERE objid >= {} AND NOT EXISTS (
      SELECT FROM pg_depend WHERE classid = object.classid AND objid = object.objid AND deptype IN ('e', 'i'))
    LIMIT 1)",
                     objects, FirstNormalObjectId);
}

std::string some_adjustment() {
  return R"(
    SELECT FROM (SELECT tableoid, oid, 0, nspacl FROM pg_namespace WHERE nspname !~ '^(public|information_schema)$'
                 UNION ALL SELECT tableoid, oid, 0, proacl FROM pg_proc
                 UNION ALL SELECT tableoid, oid, 0, typacl FROM pg_type
                 UNION ALL SELECT tableoid, oid, 0, lanacl FROM pg_language
                 UNION ALL SELECT 'pg_class'::regclass, attrelid, attnum, attacl FROM pg_attribute
                 UNION ALL SELECT tableoid, oid, 0, relacl FROM pg_class
                           WHERE relnamespace <> 'information_schema'::regnamespace) o (classoid, objoid, objsubid, acl)
      LEFT JOIN pg_init_privs USING (classoid, objoid, objsubid) WHERE acl IS NOT NULL AND acl IS DISTINCT FROM initprivs
    UNION ALL SELECT WHERE NOT EXISTS (
      SELECT FROM pg_namespace n JOIN pg_init_privs ON classoid = n.tableoid AND objoid = n.oid AND initprivs = nspacl
      WHERE nspname = 'public' AND obj_description(n.oid, 'pg_namespace') = 'standard public schema')
    UNION ALL SELECT FROM pg_database d WHERE datname = current_database() AND (
      datacl IS NOT NULL OR datconnlimit <> -1 OR shobj_description(oid, 'pg_database') IS NOT NULL
      OR EXISTS (SELECT FROM pg_db_role_setting WHERE setdatabase = d.oid)))";
}

}  // namespace spindle::pg
