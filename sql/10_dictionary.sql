\echo Use "CREATE EXTENSION spindle" to load this file. \quit

-- Users' functions are in pg_catalog, so that they are found under any search_path. The rest is in sd.
CREATE SCHEMA sd;
GRANT USAGE ON SCHEMA sd TO PUBLIC;

-- The dictionary. Only superusers can read it: it holds passwords, and keys from every table.

CREATE TABLE sd.node_entry (
  id int PRIMARY KEY,
  name text NOT NULL UNIQUE,
  url text NOT NULL,
  role text NOT NULL CHECK (role IN ('server', 'client', 'peer')),
  is_self boolean NOT NULL,
  leaving boolean NOT NULL DEFAULT false,
  token uuid NOT NULL DEFAULT gen_random_uuid()  -- Drawn when the node joins: it tells the site under any URL.
) USING heap;

CREATE FUNCTION sd.node_entry_changed() RETURNS trigger LANGUAGE c AS 'MODULE_PATHNAME', 'sd_node_entry_changed';
CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON sd.node_entry
  EXECUTE FUNCTION sd.node_entry_changed();
ALTER TABLE sd.node_entry ENABLE ALWAYS TRIGGER changed;

CREATE TABLE sd.table_entry (
  relid oid PRIMARY KEY,
  plain boolean NOT NULL,
  has_image boolean NOT NULL,
  placement bytea NOT NULL
) USING heap;

-- Distributed transactions that this site committed, until every participant is known to have done so too.
CREATE TABLE sd.decision (
  gid text NOT NULL,
  xid xid8 NOT NULL,
  participants int[] NOT NULL,
  commit_time bigint NOT NULL
) USING heap;
