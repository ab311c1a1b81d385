"""Functions and procedures that run at the node of their key, or at a named node."""
import psycopg
import pytest

from support import rows, value
from support.bank import Bank

PORT = "current_setting('port')::int"


def stored(oracle, site, aggregate):
    session = oracle.cluster.connect(site, options="-c sd.local_only=on")
    return value(session, f"SELECT {aggregate} FROM {oracle.schema}.account")


@pytest.fixture
def shop(oracle):
    """Spread accounts. `keys` has an account of each site."""
    oracle.run("""CREATE TYPE mood AS ENUM ('glad', 'sad');
                  CREATE TABLE account (id int PRIMARY KEY, balance int CHECK (balance >= 0), mood mood);
                  INSERT INTO account SELECT g, 100, 'glad' FROM generate_series(1, 60) g""")
    oracle.spread("account")
    oracle.keys = {site: stored(oracle, site, "min(id)") for site in oracle.cluster.sites}
    return oracle


def keyed(name, body, declare="", clauses=""):
    """A procedure that says in a notice where it ran."""
    return f"""CREATE OR REPLACE PROCEDURE {name} LANGUAGE plpgsql SET sd.key = 'account(who)' {clauses}
               AS $$ DECLARE {declare} BEGIN RAISE NOTICE '%', {PORT}; {body}; END $$"""


def sites_of(shop, sql, site=1, parameters=None):
    """Compares the statement, and returns the sites that its notices name."""
    heard = []

    def note(notice):
        heard.append(int(notice.message_primary) - shop.cluster.port + 1)

    shop.connection(site).add_notice_handler(note)
    shop.compare(sql, parameters, site)
    shop.connection(site).remove_notice_handler(note)
    return heard


def test_a_keyed_routine_runs_at_the_owner_unless_it_needs_more(shop):
    shop.run(keyed("pay(who bigint, payee int, amount int, INOUT rest int DEFAULT 0)", """
        UPDATE account SET balance = balance - amount WHERE id = who RETURNING balance INTO rest;
        BEGIN UPDATE account SET balance = balance + amount WHERE id = payee;
        EXCEPTION WHEN query_canceled OR others THEN rest := -1; END"""))
    for origin in shop.cluster.sites:
        for owner, key in shop.keys.items():
            assert sites_of(shop, f"CALL pay({key}, {key + 1}, 1)", origin) == [owner]
            assert sites_of(shop, "CALL pay(%s, %s, 1)", origin, [key, key + 1]) == [owner]
            assert sites_of(shop, f"CALL pay({key}, {key + 1}, 500)", origin) == [owner]
            assert sites_of(shop, f"CALL pay({key}, {shop.keys[owner % 3 + 1]}, 2)", origin) == [origin]
    assert sites_of(shop, "CALL pay(NULL, 1, 1)") == [1]
    call = f"CALL pay({shop.keys[2]}, {shop.keys[2] + 1}, 3)"
    for sql in ["BEGIN", "UPDATE account SET balance = balance * 2", call, "TABLE account", "SAVEPOINT s", call,
                call.replace("3)", "999)"), "ROLLBACK TO s", call, "UPDATE account SET balance = balance + 1", "COMMIT",
                f"{call}; SELECT 1 / 0", f"DO $$ BEGIN {call[:-1]}, NULL); END $$", f"BEGIN READ ONLY; {call}", "END",
                f"BEGIN ISOLATION LEVEL SERIALIZABLE; {call}; COMMIT"]:
        shop.compare(sql)
    for session in shop.sessions(1):
        with pytest.raises(psycopg.errors.DivisionByZero), session.pipeline():
            session.execute(call)
            session.execute("SELECT 1 / 0")
    shop.everywhere("TABLE account")


def test_arguments_and_results_of_every_shape(shop):
    head = f"LANGUAGE plpgsql SET sd.key = 'account($1)' AS $$ BEGIN RAISE NOTICE '%', {PORT};"
    shop.run(f"""
        CREATE FUNCTION whole(int) RETURNS account STABLE {head} RETURN (SELECT a FROM account a WHERE id = $1); END $$;
        CREATE FUNCTION nothing(int) RETURNS account {head} RETURN NULL; END $$;
        CREATE FUNCTION pair(int, OUT moods mood[], OUT t regclass) {head} moods := '{{sad}}'; t := 'account'; END $$;
        CREATE FUNCTION two(int) RETURNS SETOF account {head}
          RETURN QUERY SELECT a.* FROM account a, account b WHERE a.id IN ($1, $1 + 1) AND b.id = $1; END $$;
        CREATE FUNCTION least_of(int, VARIADIC anyarray) RETURNS anyelement {head}
          RETURN (SELECT min(x) FROM unnest($2) x); END $$;
        CREATE FUNCTION clock(int) RETURNS timestamptz {head} RETURN now(); END $$;
        CREATE FUNCTION opened(int) RETURNS refcursor {head} RETURN 'c'; END $$;
        CREATE FUNCTION bump(int) RETURNS SETOF int LANGUAGE sql SET sd.key = 'account($1)'
          AS 'UPDATE account SET balance = balance + 1 WHERE id = $1 RETURNING balance'""")
    key = shop.keys[3]
    for query in ["* FROM whole({})", "whole({})::text IS NULL, 1", "nothing({})::text", "moods::text, t FROM pair({})",
                  "id, mood::text FROM two({})", "two({})::text", "least_of({}, 'sad'::mood, 'glad')::text",
                  """least_of({}, 'a'::text COLLATE "C", 'B')""", "clock({}) = now()", "opened({})"]:
        stays = query.startswith(("whole", "opened"))
        assert sites_of(shop, f"SELECT {query.format(key)}") == [1 if stays else 3], query
    shop.run("SELECT id, balance, bump(id), bump(id) FROM account")
    assert shop.fails("UPDATE account SET balance = 1 WHERE EXISTS (SELECT bump(id))") == "27000"
    shop.everywhere("TABLE account")


def test_a_keyed_routine_keeps_its_session(shop, role):
    shop.run("""CREATE SEQUENCE there; CREATE TABLE child (id int PRIMARY KEY REFERENCES child INITIALLY DEFERRED,
                parent int REFERENCES child INITIALLY DEFERRED)""", site=2)
    shop.run(f"CREATE SEQUENCE here; GRANT SELECT (id) ON account TO {role}; LISTEN {shop.schema}")
    for session in shop.sessions(1):
        session.prepare_threshold = None  # DEALLOCATE ALL would drop the driver's statements.
    listener = shop.connection()
    heard = []
    listener.add_notify_handler(lambda notification: heard.append(notification.payload))
    for site, body, after in [
            (2, "said := nextval('there')", "SELECT currval('there'), lastval()"),
            (1, "said := currval('there')", None), (1, "said := lastval()", None), (1, "said := nextval('here')", None),
            (1, "SET app.x = 1", "SHOW app.x"), (1, "said := set_config('app.x', '2', false)", "SHOW app.x"),
            (2, "said := current_setting('app.x')", None),
            (1, "PERFORM pg_advisory_lock(who)", "SELECT pg_advisory_unlock_all()"),
            (2, f"PERFORM pg_notify('{shop.schema}', 'paid')", None),
            (1, "INSERT INTO child VALUES (1, 2)", "TABLE child"),
            (1, "EXECUTE 'EXECUTE one' INTO said", None), (1, "CREATE TABLE made (a int)", "TABLE made")]:
        shop.run("DEALLOCATE ALL; PREPARE one AS SELECT 1;" + keyed("work(who int, OUT said text)", body))
        assert sites_of(shop, f"CALL work({shop.keys[2]}, NULL)") == [site], body
        if after:
            shop.run(after)
    assert heard == ["paid"]
    for clauses in "", "SECURITY DEFINER":
        for body in ["said := current_user || session_user", "SELECT balance INTO said FROM account WHERE id = who",
                     "said := set_config('session_authorization', 'none', false)"]:
            shop.run(keyed("work(who int, OUT said text)", body, clauses=clauses))
            shop.run(f"SET ROLE {role}")
            shop.compare(f"CALL work({shop.keys[2]}, NULL)")
            shop.run("RESET ROLE")
    shop.run(keyed("work(who int, OUT said text)", "SELECT balance INTO said FROM account WHERE id = who"))
    shop.run(f"CREATE TEMP TABLE account AS SELECT {shop.keys[2]} AS id, 7 AS balance")
    assert shop.run(f"CALL work({shop.keys[2]}, NULL)") == [("7",)]


def test_a_keyed_routine_sees_its_transaction_s_snapshot(shop):
    key = shop.keys[2]
    shop.run(keyed("add(who int, amount int, OUT total int)", """
        UPDATE account SET balance = balance + amount WHERE id = who AND amount > 0;
        SELECT sum(balance) INTO total FROM account WHERE id IN (who, who + 1)"""))
    shop.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    shop.run(f"UPDATE account SET balance = 0 WHERE id = {key + 1}", site=3)
    assert sites_of(shop, f"CALL add({key}, 5, NULL)") == sites_of(shop, f"CALL add({key}, 0, NULL)") == [2]
    shop.run("TABLE account")
    assert shop.fails(f"CALL add({key + 1}, 5, NULL)") == "40001"
    shop.run("ROLLBACK")
    assert shop.run(f"CALL add({key}, 5, NULL)") == [(105,)]


def test_a_stale_image_and_wrong_declarations(shop, role):
    shop.run(keyed("look(who int)", "PERFORM FROM account WHERE id = who"))
    shop.run("INSERT INTO account SELECT g, 1 FROM generate_series(61, 300) g")
    shop.spread("account")
    for owner in shop.cluster.sites:
        key = stored(shop, owner, "max(id)")
        assert [sites_of(shop, f"CALL look({key})", origin) for origin in (3, 2, 1)] == [[owner]] * 3
    # Where it runs would tell a role the keys at which segments begin.
    shop.run(f"SET ROLE {role}")
    assert sites_of(shop, f"CALL look({shop.keys[3]})") == [1]
    shop.run("RESET ROLE")
    for declaration, sqlstate in ("account", "22023"), ("account(nobody)", "42P02"), ("nowhere(who)", "42P01"):
        with pytest.raises(psycopg.Error) as caught:
            shop.connection().execute(f"ALTER PROCEDURE look SET sd.key = '{declaration}'; CALL look(1)")
        assert caught.value.sqlstate == sqlstate


@pytest.fixture
def bank(cluster):
    made = Bank(cluster)
    yield made
    made.close()


def test_a_call_that_commits_at_its_node_is_cancelled_or_done_once(bank):
    bank.run(keyed("add(who int)", "UPDATE account SET balance = balance + 1 WHERE id = who"))
    session, holder = bank.connect(), bank.begin(2)
    call = f"CALL add({bank.keys[2][0]})"
    participant = "FROM pg_stat_activity WHERE application_name = 'caller' AND pid <> pg_backend_pid()"
    session.execute("SET application_name = caller")
    bank.add(holder, 2, 10)
    for sqlstate, disturb in [("57014", session.cancel),
                              ("08007", lambda: bank.run(f"SELECT pg_terminate_backend(pid) {participant}", 2))]:
        waiting = bank.start(session.execute, call)
        bank.await_lock_waiters(2)
        disturb()
        assert waiting.exception().sqlstate == sqlstate
    holder.execute("COMMIT")
    session.execute(call)
    bank.run(f"SELECT pg_terminate_backend(pid, 20000) {participant}", 2)
    session.execute(call)
    assert bank.gains(session) == {2: 12}


@pytest.fixture
def branches(bank):
    """Sites 2 and 3 each have a table `stock` of their own, which `take` changes."""
    for site in 2, 3:
        bank.run(f"""SET sd.local_only = on;
                     CREATE TABLE stock (item int PRIMARY KEY, n int CHECK (n >= 0),
                                         part_of int REFERENCES stock INITIALLY DEFERRED);
                     INSERT INTO stock VALUES (1, {site}0)""", site)
    bank.run("""CREATE PROCEDURE take(amount int, INOUT rest int DEFAULT 0) LANGUAGE plpgsql
                  AS $$ BEGIN UPDATE stock SET n = n - amount WHERE item = 1 RETURNING n INTO rest; END $$;
                CREATE PROCEDURE run(sql text) LANGUAGE plpgsql AS $$ BEGIN EXECUTE sql; END $$""")
    return bank


def at(session, site, sql):
    session.execute(f"SET LOCAL sd.node = site{site}")
    return session.execute(sql)


def stocks(bank):
    return [value(bank.connect(site), "SELECT sum(n) FROM stock") for site in (2, 3)]


def test_procedures_at_named_sites_commit_together(branches):
    for origin in 1, 2:
        session = branches.connect(origin)
        with session.transaction():
            assert at(session, 2, "CALL take(1)").fetchone() == (20 - origin,)
            at(session, 3, "CALL take(-1)")
        for failing, error in [("CALL take(99)", psycopg.errors.CheckViolation),
                               ("CALL run('INSERT INTO stock VALUES (2, 5, 9)')", psycopg.errors.ForeignKeyViolation)]:
            with pytest.raises(error), session.transaction():
                at(session, 2, "CALL take(5)")
                at(session, 3, failing)
    assert stocks(branches) == [18, 32]
    with session.transaction():
        at(session, 3, "CALL run('INSERT INTO stock VALUES (2, 100, 3)')")
        at(session, 3, "CALL run('INSERT INTO stock VALUES (3, 100, NULL)')")
    session.execute("""CREATE FUNCTION far_stock() RETURNS bigint STABLE LANGUAGE plpgsql SET sd.node = site3
                       AS $$ BEGIN RETURN (SELECT sum(n) FROM stock); END $$""")
    assert rows(session, "SELECT n, far_stock() FROM stock") == [(18, 232)]


def test_a_procedure_at_a_named_site_reaches_no_other(branches):
    for origin in 1, 2:
        session = branches.connect(origin)
        session.execute("SET sd.node = site2")
        session.execute(f"CALL run('UPDATE account SET balance = balance + 1 WHERE id = {branches.keys[2][0]}')")
        for sql in ["SELECT count(*) FROM account", f"DELETE FROM account WHERE id = {branches.keys[1][0]}",
                    "INSERT INTO account VALUES (-1, 0), (999, 0)", "CREATE TABLE made (a int)", "TRUNCATE account",
                    "SET sd.node = site3; CALL take(1)", "SELECT pg_advisory_lock(1)"]:
            with pytest.raises(psycopg.errors.FeatureNotSupported):
                session.execute("CALL run(%s)", [sql])
        session.execute("CALL run('SET sd.local_only = on')")
        assert value(session, "SELECT count(*) FROM account") == 60
    assert branches.gains(session) == {2: 2}
    with pytest.raises(psycopg.errors.UndefinedObject):
        session.execute("SET sd.node = nowhere; CALL take(1)")
