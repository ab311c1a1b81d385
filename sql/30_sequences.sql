-- Sequences: src/pg/catalog/counterparts.hpp explains how calls reach the functions below.

CREATE TABLE sd.sequence_entry (
  relid oid PRIMARY KEY,
  home int NOT NULL
) USING heap;

-- Drawn from along with every value from another node, so that PostgreSQL's lastval() tells which came last.
CREATE UNLOGGED SEQUENCE sd.lastval_marker MINVALUE -8765432109876543210 CACHE 1000;
GRANT SELECT ON sd.lastval_marker TO PUBLIC;

CREATE FUNCTION sd.nextval(regclass) RETURNS bigint STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'sd_nextval';
CREATE FUNCTION sd.currval(regclass) RETURNS bigint STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'sd_currval';
CREATE FUNCTION sd.lastval() RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'sd_lastval';
CREATE FUNCTION sd.setval(regclass, bigint) RETURNS bigint STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'sd_setval';
CREATE FUNCTION sd.setval(regclass, bigint, boolean) RETURNS bigint
  STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'sd_setval';
CREATE FUNCTION sd.pg_sequence_last_value(regclass) RETURNS bigint
  STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'sd_sequence_last_value';
CREATE FUNCTION sd.pg_get_sequence_data(regclass, OUT last_value bigint, OUT is_called boolean)
  STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'sd_get_sequence_data';

CREATE FUNCTION sd.sequence_support(internal) RETURNS internal
  STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'sd_sequence_support';
ALTER FUNCTION pg_catalog.nextval(regclass) SUPPORT sd.sequence_support;
ALTER FUNCTION pg_catalog.currval(regclass) SUPPORT sd.sequence_support;
ALTER FUNCTION pg_catalog.lastval() SUPPORT sd.sequence_support;
ALTER FUNCTION pg_catalog.setval(regclass, bigint) SUPPORT sd.sequence_support;
ALTER FUNCTION pg_catalog.setval(regclass, bigint, boolean) SUPPORT sd.sequence_support;
ALTER FUNCTION pg_catalog.pg_sequence_last_value(regclass) SUPPORT sd.sequence_support;
DO $$ BEGIN
  IF to_regprocedure('pg_catalog.pg_get_sequence_data(regclass)') IS NOT NULL THEN  -- Since PostgreSQL 18.
    ALTER FUNCTION pg_catalog.pg_get_sequence_data(regclass) SUPPORT sd.sequence_support;
  END IF;
END $$;
