-- Sizes that cover the whole table: src/pg/catalog/counterparts.hpp explains how calls reach these functions.

CREATE FUNCTION sd.pg_relation_size(regclass, text) RETURNS bigint STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'sd_size';
CREATE FUNCTION sd.pg_table_size(regclass) RETURNS bigint STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'sd_size';
CREATE FUNCTION sd.pg_indexes_size(regclass) RETURNS bigint STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'sd_size';
CREATE FUNCTION sd.pg_total_relation_size(regclass) RETURNS bigint STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'sd_size';

CREATE FUNCTION sd.size_support(internal) RETURNS internal STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'sd_size_support';
ALTER FUNCTION pg_catalog.pg_relation_size(regclass, text) SUPPORT sd.size_support;
ALTER FUNCTION pg_catalog.pg_table_size(regclass) SUPPORT sd.size_support;
ALTER FUNCTION pg_catalog.pg_indexes_size(regclass) SUPPORT sd.size_support;
ALTER FUNCTION pg_catalog.pg_total_relation_size(regclass) SUPPORT sd.size_support;
