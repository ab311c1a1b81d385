-- Like plpgsql, the extension belongs to the server and not to the application. A dump that named it would not restore
-- on a plain server, and pg_restore --clean would drop it from a node. pg_dump leaves out an extension only if its OID
-- is among those reserved for initdb, so it gets the last of them. Nothing can be added to it after this.
DO $$
DECLARE
  catalog CONSTANT oid = 'pg_extension'::regclass;
  drawn CONSTANT oid = (SELECT oid FROM pg_extension WHERE extname = 'spindle');
  reserved CONSTANT oid = 16383;
BEGIN
  UPDATE pg_extension SET oid = reserved WHERE oid = drawn;
  UPDATE pg_depend SET objid = reserved WHERE (classid, objid) = (catalog, drawn);
  UPDATE pg_depend SET refobjid = reserved WHERE (refclassid, refobjid) = (catalog, drawn);
  UPDATE pg_description SET objoid = reserved WHERE (classoid, objoid) = (catalog, drawn);
  UPDATE pg_shdepend SET objid = reserved
    WHERE (classid, objid) = (catalog, drawn) AND dbid = (SELECT oid FROM pg_database WHERE datname = current_database());
END $$;
