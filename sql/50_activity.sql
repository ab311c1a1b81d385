-- Transactions and their waits, across sites.

CREATE FUNCTION sd.list_activity(
  OUT transaction text, OUT origin text, OUT node text, OUT part text, OUT pid int, OUT usename name, OUT state text,
  OUT xact_start timestamptz, OUT wait_start timestamptz, OUT waits_for text, OUT blocked_by text[], OUT gid text,
  OUT query text)
  RETURNS SETOF record LANGUAGE c ROWS 100 AS 'MODULE_PATHNAME', 'sd_list_activity';
CREATE VIEW sd.activity AS SELECT * FROM sd.list_activity();
GRANT SELECT ON sd.activity TO PUBLIC;

-- What sites ask of each other.
CREATE FUNCTION sd.site_report() RETURNS bytea LANGUAGE c AS 'MODULE_PATHNAME', 'sd_site_report';
CREATE FUNCTION sd.end_waits(verdict bytea) RETURNS boolean LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sd_end_waits';
REVOKE ALL ON FUNCTION sd.site_report, sd.end_waits FROM PUBLIC;
