-- Sizes, counts and upkeep of whole tables: src/pg/catalog/counterparts.hpp explains how calls reach these functions.

CREATE FUNCTION sd.sum_support(internal) RETURNS internal STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'sd_sum_support';

DO $$
DECLARE builtin record;
BEGIN
  FOR builtin IN
    SELECT proname, pg_get_function_identity_arguments(oid) AS arguments, prorettype::regtype AS result, symbol
    FROM pg_proc JOIN (VALUES
      ('sd_sum_over_nodes', '{pg_relation_size, pg_table_size, pg_indexes_size, pg_total_relation_size,
                              brin_summarize_new_values, gin_clean_pending_list}'::name[]),
      ('sd_sum_of_counters', '{pg_stat_get_live_tuples, pg_stat_get_dead_tuples}'),
      ('sd_database_size', '{pg_database_size}')) summed (symbol, names) ON proname = ANY (names)
    WHERE oid < 16384 AND prosqlbody IS NULL
  LOOP
    EXECUTE format('CREATE FUNCTION sd.%I(%s) RETURNS %s STRICT LANGUAGE c AS %L, %L',
                   builtin.proname, builtin.arguments, builtin.result, 'MODULE_PATHNAME', builtin.symbol);
    EXECUTE format('ALTER FUNCTION pg_catalog.%I(%s) SUPPORT sd.sum_support', builtin.proname, builtin.arguments);
  END LOOP;
END $$;
