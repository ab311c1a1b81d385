-- Advisory locks, notifications and settings: src/pg/catalog/counterparts.hpp explains how calls reach these functions.

CREATE FUNCTION sd.session_support(internal) RETURNS internal
  STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'sd_always_to_counterpart';

DO $$
DECLARE builtin record;
BEGIN
  FOR builtin IN
    SELECT proname, pg_get_function_identity_arguments(oid) AS arguments, prorettype::regtype AS result, proisstrict,
           proparallel,
           CASE WHEN proname IN ('pg_advisory_unlock_all', 'pg_notify', 'set_config')
                THEN 'sd_' || replace(proname, 'pg_', '') ELSE 'sd_advisory_lock' END AS symbol
    FROM pg_proc
    WHERE pronamespace = 'pg_catalog'::regnamespace AND oid < 16384
      AND proname ~ '^(pg_(try_)?advisory_.*|pg_notify|set_config)$'
  LOOP
    EXECUTE format('CREATE FUNCTION sd.%I(%s) RETURNS %s %s PARALLEL %s LANGUAGE c AS %L, %L',
                   builtin.proname, builtin.arguments, builtin.result, CASE WHEN builtin.proisstrict THEN 'STRICT' END,
                   CASE builtin.proparallel WHEN 'r' THEN 'RESTRICTED' ELSE 'UNSAFE' END, 'MODULE_PATHNAME',
                   builtin.symbol);
    EXECUTE format('ALTER FUNCTION pg_catalog.%I(%s) SUPPORT sd.session_support', builtin.proname, builtin.arguments);
  END LOOP;
END $$;
