-- src/pg/catalog/counterparts.hpp explains how calls reach this function.

CREATE FUNCTION sd.currtid2(text, tid) RETURNS tid STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'sd_current_tid';
CREATE FUNCTION sd.current_tid_support(internal) RETURNS internal
  STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'sd_current_tid_support';
ALTER FUNCTION pg_catalog.currtid2(text, tid) SUPPORT sd.current_tid_support;
