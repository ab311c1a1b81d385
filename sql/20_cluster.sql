-- Nodes and scalable databases.

-- Keeps the passwords even from roles that may read all tables, and out of the statistics.
ALTER TABLE sd.node_entry ENABLE ROW LEVEL SECURITY, ALTER url SET STATISTICS 0;

-- One row, the same at every member, from when the database becomes scalable. It outlasts this site's membership.
CREATE TABLE sd.database_entry (
  identity uuid NOT NULL,
  root text NOT NULL,
  last_node_id int NOT NULL
) USING heap;

-- In the root database: where the other scalable databases are.
CREATE TABLE sd.directory_entry (
  database text,
  node int,
  PRIMARY KEY (database, node)
) USING heap;

CREATE FUNCTION sd_create_node(name text, url text, role text DEFAULT 'peer') RETURNS void
  LANGUAGE c AS 'MODULE_PATHNAME';
CREATE FUNCTION sd_alter_node(name text, role text DEFAULT NULL, url text DEFAULT NULL, new_name text DEFAULT NULL)
  RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
CREATE FUNCTION sd_drop_node(name text) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION sd_create_scalable_database(name text, nodes text[] DEFAULT NULL) RETURNS void
  LANGUAGE c AS 'MODULE_PATHNAME';
CREATE FUNCTION sd_drop_scalable_database(name text) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
CREATE FUNCTION sd_create_node_database(name text, node text) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
CREATE FUNCTION sd_drop_node_database(name text, node text) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION sd_create_image(node text, "table" regclass) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';
CREATE FUNCTION sd_drop_image(node text, "table" regclass) RETURNS void LANGUAGE c AS 'MODULE_PATHNAME';

CREATE FUNCTION sd.list_nodes(OUT name text, OUT role text, OUT host text, OUT port text, OUT state text)
  RETURNS SETOF record LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'sd_list_nodes';
CREATE FUNCTION sd.list_databases(OUT database text, OUT node text)
  RETURNS SETOF record LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'sd_list_databases';
CREATE VIEW sd.nodes AS SELECT * FROM sd.list_nodes();
CREATE VIEW sd.databases AS SELECT * FROM sd.list_databases();
GRANT SELECT ON sd.nodes, sd.databases TO PUBLIC;

-- One step of a change of membership, in a transaction of its own.
CREATE FUNCTION sd.cluster_step(name text, request bytea) RETURNS void
  LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sd_cluster_step';
REVOKE ALL ON FUNCTION sd.cluster_step FROM PUBLIC;
