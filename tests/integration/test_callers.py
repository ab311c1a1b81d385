"""The caller's roles, privileges and settings hold at every site."""
import pytest
from psycopg import errors

from support import column, value

WATCHED = ("app.tenant, app.other, extra_float_digits, bytea_output, enable_seqscan, random_page_cost, role, "
           "is_superuser")


@pytest.fixture
def seen(oracle):
    """Has a spread table, in which each row notes the settings that its node last wrote it under."""
    oracle.run(f"""
        CREATE FUNCTION settings(int) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
          RETURN (SELECT ROW(session_user, current_user, array_agg(current_setting(name, true)))
                  FROM string_to_table('{WATCHED}', ', ') name);
        END $$;
        CREATE TABLE seen (id int PRIMARY KEY, n int, settings text GENERATED ALWAYS AS (settings(n)) STORED);
        INSERT INTO seen SELECT generate_series(1, 60), 0; GRANT ALL ON seen TO PUBLIC""")
    oracle.spread("seen")
    return oracle


LOOK = "UPDATE seen SET n = n + 1 RETURNING settings"


def test_settings_follow_every_way_of_changing_them(seen, role):
    seen.run(f"""CREATE FUNCTION with_clause() RETURNS SETOF text LANGUAGE sql
                 SET app.other = 'clause' SET bytea_output = escape AS '{LOOK}'""")
    for session in seen.sessions(2):
        session.prepare_threshold = None  # DISCARD ALL would drop the driver's statements.
    for sql in ["SET app.tenant = 'o''ne'", "BEGIN; SET LOCAL App.Tenant = 2",
                "SAVEPOINT s; SET extra_float_digits = -3",
                "ROLLBACK TO s", "SET enable_seqscan = off", "ROLLBACK", "BEGIN; SET random_page_cost = 1.25", "COMMIT",
                "SELECT set_config(name, '3', false) FROM (VALUES ('app.tenant')) v (name)", "TABLE seen",
                "SELECT with_clause()", f"SET ROLE {role}", "RESET ROLE", f"SET SESSION AUTHORIZATION {role}",
                "RESET SESSION AUTHORIZATION", "UPDATE pg_settings SET setting = '2' WHERE name = 'extra_float_digits'",
                "RESET app.tenant", "SET app.tenant = 4", "DISCARD ALL"]:
        seen.run(sql, site=2)
        assert len(set(seen.run(LOOK, site=2))) == 1


def test_a_role_s_defaults_and_connection_options(seen, role):
    admin = seen.connection()
    admin.execute(f"ALTER ROLE {role} LOGIN PASSWORD 'secret'; ALTER ROLE {role} SET app.tenant = 'default'")
    options = f"-c search_path={seen.schema} -c app.other=option -c bytea_output=escape"
    ours, plain = (set(column(seen.cluster.connect(user=role, password="secret", options=options, **where), LOOK))
                   for where in ({"site": 3}, {"dbname": "plain"}))
    assert ours == plain and "default,option" in plain.pop()


def test_a_new_connection_to_a_node_gets_the_settings_again(seen):
    seen.run("SET application_name = 'cut off'; SET app.tenant = 5", site=2)
    seen.run(LOOK, site=2)
    for site in 1, 3:
        assert column(seen.cluster.connect(site), """SELECT pg_terminate_backend(pid, 20000) FROM pg_stat_activity
                      WHERE application_name = 'cut off' AND datname <> 'plain'""") == [True]
    seen.run(LOOK, site=2)


def test_what_a_function_sets_at_a_node_does_not_stay_there(seen):
    seen.run("""CREATE FUNCTION meddle(int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
                AS $$ BEGIN RETURN set_config('app.tenant', 'meddled', false) <> ''; END $$;
                ALTER TABLE seen ADD CONSTRAINT meddles CHECK (meddle(n))""", site=2)
    seen.run("ALTER TABLE seen DROP CONSTRAINT meddles; SET app.tenant = 6", site=2)
    seen.run(LOOK, site=2)


def test_grants_columns_policies_and_definers(oracle, role):
    oracle.run(f"""
        CREATE TABLE doc (id int PRIMARY KEY, tenant int, body text, secret text, author name DEFAULT session_user);
        INSERT INTO doc SELECT g, g % 3, 'b' || g, 's' || g FROM generate_series(1, 60) g;
        GRANT SELECT (id, tenant, body, author), INSERT (id, tenant, body), UPDATE (tenant, body) ON doc TO {role};
        ALTER TABLE doc ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON doc USING (tenant = current_setting('app.tenant')::int);
        CREATE POLICY small ON doc AS RESTRICTIVE FOR UPDATE USING (id <> 58) WITH CHECK (length(body) < 9);
        CREATE VIEW owners AS SELECT id, secret FROM doc;
        CREATE VIEW invokers WITH (security_invoker) AS SELECT id, body FROM doc;
        GRANT SELECT ON owners, invokers TO {role};
        CREATE FUNCTION stamp(int) RETURNS text SECURITY DEFINER LANGUAGE sql
          AS $$ UPDATE doc SET secret = current_user || session_user WHERE id = $1 RETURNING secret $$""")
    oracle.spread("doc")
    for site in oracle.cluster.sites:
        oracle.run(f"SET SESSION AUTHORIZATION {role}; SET app.tenant = 1", site=site)
        outcomes = [oracle.compare(sql, site=site).sqlstate for sql in [
            "SELECT id, body FROM doc", "SELECT count(*), max(id) FROM doc", "TABLE owners", "TABLE invokers",
            "UPDATE doc SET body = 'new' RETURNING id", "UPDATE doc SET body = 'x' WHERE id = 59", "SELECT stamp(59)",
            f"INSERT INTO doc (id, tenant) VALUES ({100 + site}, 1) RETURNING author", "SELECT id FROM doc FOR UPDATE",
            "SELECT id FROM doc WHERE secret = 's1'", "SELECT doc FROM doc WHERE id = 55", "DELETE FROM doc",
            "UPDATE doc SET secret = '' WHERE id = 55", "UPDATE doc SET body = '' WHERE id = 55 RETURNING secret",
            "UPDATE doc SET tenant = 2 WHERE id = 55", "UPDATE doc SET body = 'far too long' WHERE id = 55",
            "INSERT INTO doc (id, tenant) VALUES (200, 2)", "TRUNCATE doc",
            "INSERT INTO doc (id, tenant) VALUES (59, 1) ON CONFLICT (id) DO UPDATE SET body = 'taken'",
            "SET LOCAL row_security = off; SELECT id FROM doc"]]
        assert outcomes == [None] * 9 + ["42501"] * 11
        # The detail would show the columns that the role may not read.
        assert "s55" not in oracle.compare("INSERT INTO doc (id, tenant) VALUES (55, 1)", site=site).message
        oracle.run("RESET SESSION AUTHORIZATION", site=site)
    oracle.everywhere("TABLE doc")


def test_code_that_a_function_leaves_for_the_commit_is_not_run_by_the_site(oracle, role):
    oracle.run(f"""
        CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 60);
        ALTER TABLE t OWNER TO {role}; GRANT CREATE ON SCHEMA {oracle.schema} TO {role}""")
    oracle.spread("t")
    oracle.run(f"""
        SET ROLE {role};
        CREATE FUNCTION unprivileged() RETURNS boolean LANGUAGE plpgsql
          AS $$ BEGIN ASSERT current_user = '{role}', current_user; RETURN true; END $$;
        CREATE FUNCTION leave_cursor() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
          EXECUTE format('DECLARE %I CURSOR WITH HOLD FOR SELECT unprivileged()', random()); RETURN true; END $$;
        CREATE FUNCTION disguised(int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
          AS $$ BEGIN RETURN $1 > 0 OR leave_cursor(); END $$;
        ALTER TABLE t ADD n int DEFAULT 1 CHECK (disguised(n))""")
    keys = column(oracle.cluster.connect(3, options="-c sd.local_only=on"), f"SELECT id FROM {oracle.schema}.t")
    oracle.run(f"UPDATE t SET n = 0 WHERE id = {keys[0]}")
    oracle.run("RESET ROLE")


def test_a_role_can_be_given_a_default_role(oracle, role):
    oracle.connection(2).execute(f"ALTER ROLE {role} SET role = {role}")
    for site in oracle.cluster.sites:
        stored = value(oracle.connection(site), "SELECT rolconfig FROM pg_roles WHERE rolname = %s", [role])
        assert stored == [f"role={role}"]


def test_hidden_rows_and_columns_stay_hidden(oracle, role):
    oracle.run(f"""
        CREATE TABLE policed (id int PRIMARY KEY, n int CHECK (n < 9), secret text);
        INSERT INTO policed SELECT g, g % 2, 'secret' || g FROM generate_series(1, 60) g;
        CREATE TABLE partly (LIKE policed INCLUDING ALL); INSERT INTO partly TABLE policed;
        CREATE FUNCTION is_odd(int) RETURNS boolean STABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1 = 1; END';
        ALTER TABLE policed ENABLE ROW LEVEL SECURITY; CREATE POLICY odd ON policed USING (is_odd(n));
        CREATE VIEW barred WITH (security_barrier) AS SELECT id, n FROM partly WHERE is_odd(n);
        GRANT ALL ON policed, barred TO {role}; GRANT SELECT (id), UPDATE (id, n) ON partly TO {role}""")
    oracle.spread("policed", "partly")
    oracle.run(f"SET ROLE {role}", site=2)
    for source in "policed", "barred":
        for sql in ["SELECT id FROM {} WHERE 1 / n = 1", "SELECT id FROM {} WHERE id = 56 AND 1 / n = 1",
                    "SELECT sum(1 / n) FROM {}", "SELECT id FROM {} ORDER BY id / n LIMIT 3",
                    "UPDATE {} SET n = 1 / n WHERE id > 50", "DELETE FROM {} WHERE id = 56 AND 1 / n = 1"]:
            oracle.run(sql.format(source), site=2)
    for table in "policed", "partly", "barred":
        for change in "n = 9", "id = 56", "id = 2":
            outcome = oracle.compare(f"UPDATE {table} SET {change} WHERE id = 55", site=2)
            assert outcome.sqlstate and "secret" not in outcome.message
    oracle.run("RESET ROLE", site=2)


def test_a_role_needs_the_privileges_that_one_server_asks_for(oracle, role):
    functions = "FUNCTION nextval(regclass), setval(regclass, bigint), pg_table_size(regclass)"
    closed = f"closed_{oracle.schema}"
    oracle.run(f"""CREATE SCHEMA {closed} CREATE TABLE t (a int); CREATE SEQUENCE s;
                   CREATE TABLE note (id int PRIMARY KEY, about regclass); GRANT ALL ON note, s TO {role};
                   INSERT INTO note SELECT generate_series(1, 60), '{closed}.t'""")
    oracle.spread("note")
    oracle.run(f"REVOKE ALL ON {functions} FROM PUBLIC; SET ROLE {role}", site=2)
    try:
        oracle.run("UPDATE note SET id = id + 100 RETURNING about::text", site=2)
        for call in "nextval('s')", "setval('s', 5)", "pg_table_size('note')":
            assert oracle.fails(f"SELECT {call}", site=2) == "42501"
    finally:
        oracle.run(f"RESET ROLE; GRANT ALL ON {functions} TO PUBLIC; DROP SCHEMA {closed} CASCADE", site=2)


def test_only_a_superuser_takes_over_a_role_that_a_node_has(oracle, role):
    other_database = oracle.cluster.connect(3, dbname="postgres")
    other_database.execute(f"CREATE ROLE admin_{role} SUPERUSER")
    with pytest.raises(errors.DuplicateObject):
        oracle.connection().execute(f"ALTER ROLE {role} CREATEROLE; SET ROLE {role}; CREATE ROLE admin_{role}")
    other_database.execute(f"DROP ROLE admin_{role}")
