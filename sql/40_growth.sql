-- Growth: splitting, merging and moving segments.

-- The planned and the latest finished moves of the tables whose home is this site.
CREATE TABLE sd.move_entry (
  table_id bigint,
  version bigint,
  step int,
  move bytea NOT NULL,
  moved bigint NOT NULL DEFAULT 0,
  started timestamptz,
  finished timestamptz,
  PRIMARY KEY (table_id, version, step)
) USING heap;

CREATE FUNCTION sd_settle() RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'sd_settle';

CREATE FUNCTION sd_alter_table(
  "table" regclass, capacity bigint DEFAULT NULL, key text[] DEFAULT NULL, copies int DEFAULT NULL,
  parity int DEFAULT NULL
) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'sd_alter_table';

CREATE FUNCTION sd.scalable_tables() RETURNS TABLE (table_name regclass)
  LANGUAGE c STABLE ROWS 20 AS 'MODULE_PATHNAME', 'sd_scalable_tables';

CREATE FUNCTION sd.describe_table(regclass)
  RETURNS TABLE (home text, key text[], capacity bigint, segments int, why_not_split text)
  LANGUAGE c STABLE STRICT ROWS 1 AS 'MODULE_PATHNAME', 'sd_describe_table';

CREATE FUNCTION sd.describe_segments(regclass) RETURNS TABLE (node text, lower text, upper text, rows bigint)
  LANGUAGE c STABLE STRICT ROWS 5 AS 'MODULE_PATHNAME', 'sd_describe_segments';

CREATE FUNCTION sd.describe_moves(regclass)
  RETURNS TABLE (
    reason text, source text, destination text, lower text, upper text, rows bigint, started timestamptz,
    finished timestamptz)
  LANGUAGE c STABLE STRICT ROWS 5 AS 'MODULE_PATHNAME', 'sd_describe_moves';

CREATE FUNCTION sd.describe_image(regclass) RETURNS TABLE (node text, lower text, upper text, version bigint)
  LANGUAGE c STABLE STRICT ROWS 5 AS 'MODULE_PATHNAME', 'sd_describe_image';

CREATE VIEW sd.tables AS SELECT * FROM sd.scalable_tables(), sd.describe_table(table_name);

-- Bounds are text, so `position` gives the order of the keys.
CREATE VIEW sd.segments AS
  SELECT table_name, node, lower, upper, rows, ordinality::int AS position
  FROM sd.scalable_tables(), sd.describe_segments(table_name) WITH ORDINALITY;

CREATE VIEW sd.moves AS SELECT * FROM sd.scalable_tables(), sd.describe_moves(table_name);

CREATE VIEW sd.images AS
  SELECT table_name, node, lower, upper, version, ordinality::int AS position
  FROM sd.scalable_tables(), sd.describe_image(table_name) WITH ORDINALITY;

GRANT SELECT ON sd.tables, sd.segments, sd.moves, sd.images TO PUBLIC;
