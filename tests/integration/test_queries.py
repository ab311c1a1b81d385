"""SELECT gives one server's answer from every site, and asks no more of the sites than it must."""
import psycopg
import pytest

from support import column, rows, value


def plan_of(connection, sql, options=""):
    """The plan's nodes that talk to sites."""
    def walk(node):
        if "Sent" in node:
            yield node
        for child in node.get("Plans", []):
            yield from walk(child)
    return list(walk(value(connection, f"EXPLAIN (FORMAT JSON{options}) {sql}")[0]["Plan"]))


@pytest.fixture
def shop(oracle):
    oracle.run("CREATE TYPE grade AS ENUM ('low', 'fair', 'high')")
    oracle.run("""CREATE TABLE item (id int PRIMARY KEY, name text, price numeric(8, 2), grade grade, tags text[],
                  made timestamptz, code varchar(8) COLLATE "C")""")
    oracle.run("CREATE TABLE sale (item int, day int, amount bigint, PRIMARY KEY (item, day))")
    oracle.run("""INSERT INTO item SELECT g, NULLIF('item ' || g % 17, 'item 3'), g * 1.25,
                  (enum_range(NULL::grade))[g % 3 + 1], ARRAY['t' || g % 4],
                  '2020-01-01+00'::timestamptz + g * interval '7 h', chr(65 + g % 2 * 32 + g % 20)
                  FROM generate_series(1, 120) g""")
    oracle.run("INSERT INTO sale SELECT g % 90 + 1, g / 90, NULLIF(g % 13, 0) FROM generate_series(0, 269) g")
    oracle.spread("item", "sale")
    return oracle


def test_answers(shop):
    for sql in [
        "SELECT * FROM item WHERE id = 77",
        "SELECT count(*) FROM item WHERE id = NULL",
        "SELECT count(*), max(name) FROM item WHERE id > 500",
        "SELECT i FROM item i WHERE id IN (1, 60, 119, NULL)",
        "SELECT id FROM item WHERE id = 5 OR id BETWEEN 58 AND 63 OR 118::bigint < id",
        "SELECT * FROM sale WHERE (item, day) > (88, 1)",
        "SELECT * FROM sale WHERE item = ANY ('{7, 47}') AND day <= 1",
        "SELECT id FROM item WHERE grade > 'low' AND tags && '{t1}' AND name LIKE '%1_'",
        "SELECT id FROM item WHERE made::date = '2020-01-05' OR made > now()",
        "SELECT id FROM item WHERE code < 'a' AND code COLLATE \"POSIX\" > 'C'",
        "SELECT id, CASE WHEN id > 1000 THEN 1 / (length(current_user) * 0) END FROM item WHERE id = 100",
        "SELECT grade, count(name), sum(price), avg(price), stddev(id), bool_or(id > 100) FROM item GROUP BY 1",
        "SELECT id % 3, min(made), count(*) FILTER (WHERE price > 50) FROM item GROUP BY 1 HAVING sum(id) > 2400",
        "SELECT count(DISTINCT name), string_agg(code, ',' ORDER BY id) FROM item",
        "SELECT i.*, count(*) FROM item i GROUP BY id",
        "SELECT grade, day, sum(amount) FROM item JOIN sale ON item = id GROUP BY ROLLUP (1, 2)",
        "SELECT id FROM item WHERE NOT EXISTS (SELECT FROM sale WHERE item = id)",
        "SELECT id, (SELECT max(amount) FROM sale WHERE item = id) FROM item",
        "SELECT * FROM item FULL JOIN sale ON item = id + 50",
        "SELECT id, s.* FROM item, LATERAL (SELECT * FROM sale WHERE item = id ORDER BY day DESC LIMIT 1) s",
        "SELECT name, amount FROM item JOIN sale ON item = id WHERE id = 2 AND item = 2",
        "SELECT id, rank() OVER (PARTITION BY grade ORDER BY price DESC) FROM item",
        "WITH RECURSIVE up AS (SELECT 1 AS n UNION SELECT id FROM item, up WHERE id = n * 2) SELECT * FROM up",
        "SELECT item FROM sale EXCEPT SELECT id FROM item WHERE grade = 'low'",
        "SELECT a.id, sum(a.price) FROM item a JOIN item b ON a.id = b.id WHERE a.id = 3 GROUP BY 1 ORDER BY 2",
        "SELECT id FROM item WHERE CASE WHEN id > 1000 THEN id = (SELECT day FROM sale) ELSE true END",
        "SELECT tableoid::regclass::text, count(DISTINCT ctid) FROM item GROUP BY 1",
    ]:
        shop.everywhere(sql)


def test_order_and_limit(shop):
    for sql in [
        "SELECT id FROM item ORDER BY id DESC",
        "SELECT id FROM item ORDER BY name NULLS FIRST, price DESC LIMIT 15 OFFSET 4",
        "SELECT id FROM item ORDER BY grade DESC, code, id LIMIT 50",
        "SELECT id FROM item ORDER BY name COLLATE \"C\" DESC, -id LIMIT NULL OFFSET 110",
        "SELECT id FROM item WHERE random() < 2 AND id % 9 = 0 ORDER BY price LIMIT 9223372036854775807 OFFSET 2",
        "SELECT grade FROM item ORDER BY grade FETCH FIRST 2 ROWS WITH TIES",
        "SELECT min(id), max(id) FROM item",
        "SELECT id FROM item WHERE id + 0 * random() <> 60 ORDER BY 600.0 / (id - 60) LIMIT 5",
        "SELECT id FROM item JOIN sale ON item = id AND day = 0 ORDER BY 600.0 / (id - 100) LIMIT 5",
    ]:
        shop.everywhere(sql, ordered=True)


def test_errors_keep_their_state_and_the_session_goes_on(shop):
    for _ in range(8):
        assert shop.fails("SELECT id FROM item WHERE 1 / (id - 100) = 0", site=2) == "22012"
    assert shop.run("SELECT count(*) FROM item", site=2) == [(120,)]


def test_a_key_prunes_sites(shop, cluster):
    connection = shop.connection(1)
    owner = value(connection, "SELECT node FROM sd.segments WHERE table_name = 'item'::regclass AND upper IS NULL")
    for sql in "SELECT * FROM item WHERE id = 120", "SELECT sum(price) FROM item WHERE id >= 119":
        assert [step["Sites"] for step in plan_of(connection, sql, ", ANALYZE")] == [[owner]]
    connection.execute("SET plan_cache_mode = force_generic_plan")
    connection.execute("PREPARE later (int) AS SELECT *, random() FROM item WHERE id > $1")
    assert plan_of(connection, "EXECUTE later (118)", ", ANALYZE")[0]["Sites"] == [owner]
    assert len(plan_of(connection, "EXECUTE later (0)", ", ANALYZE")[0]["Sites"]) == len(cluster.sites)


def test_work_is_sent_to_the_sites(shop):
    connection = shop.connection(2)
    (step,) = plan_of(connection, "SELECT name FROM item WHERE price > 10 ORDER BY made DESC LIMIT 3", ", ANALYZE")
    assert step["Sent"] == (f"SELECT r1.name, r1.made FROM ONLY {shop.schema}.item r1 WHERE (r1.price > $1) "
                            "ORDER BY 2 DESC LIMIT $2")
    (step,) = plan_of(connection, "SELECT avg(price) FROM item", ", ANALYZE")
    assert (step["Aggregates"], step["Actual Rows"]) == ("partial", 3)


def test_a_query_on_one_other_site_is_sent_whole(oracle):
    oracle.run("CREATE TABLE a (id int PRIMARY KEY, b_id int); CREATE TABLE b (b_id int PRIMARY KEY, note text)")
    oracle.run("INSERT INTO a SELECT g, g % 4 FROM generate_series(1, 9) g; INSERT INTO b VALUES (1, 'x'), (2, 'y')")
    oracle.run("CREATE VIEW noted AS SELECT id, note FROM a LEFT JOIN b USING (b_id)")
    sql = """SELECT note, count(*) FROM noted WHERE id IN (SELECT id FROM a WHERE b_id > 0)
             GROUP BY note HAVING count(*) > 1 ORDER BY note"""
    oracle.everywhere(sql, ordered=True)
    assert [step["Sites"] for step in plan_of(oracle.connection(3), sql)] == [["site1"]]
    assert plan_of(oracle.connection(1), sql) == []


def test_prepared_statements_survive_splits(oracle):
    oracle.run("CREATE TABLE t (id int PRIMARY KEY)")
    oracle.run("INSERT INTO t VALUES (1)")
    for site in oracle.cluster.sites:
        oracle.run("SET plan_cache_mode = force_generic_plan", site=site)
        oracle.run("PREPARE total AS SELECT count(*), sum(id) FROM t", site=site)
        oracle.run("PREPARE one (int) AS SELECT * FROM t WHERE id = $1", site=site)
    for size in 1, 50, 200:
        oracle.run(f"INSERT INTO t SELECT generate_series(1, {size}) EXCEPT SELECT id FROM t")
        oracle.cluster.settle()
        assert oracle.everywhere("EXECUTE total")[0][0] == size
        assert oracle.everywhere(f"EXECUTE one ({size})") == [(size,)]
    oracle.spread("t")


def test_cursors_read_in_blocks_and_ignore_later_writes(oracle):
    oracle.run("CREATE TABLE page (id int PRIMARY KEY, body text)")
    oracle.run("INSERT INTO page SELECT g, (SELECT string_agg(md5(g || '.' || n), '') FROM generate_series(1, 900) n) "
               "FROM generate_series(1, 90) g")
    oracle.spread("page")
    for sql in ["BEGIN", "DECLARE up NO SCROLL CURSOR FOR SELECT * FROM page ORDER BY id",
                "DECLARE down CURSOR FOR SELECT id, length(body) FROM page ORDER BY id DESC",
                "SAVEPOINT s", "FETCH 2 FROM up", "ROLLBACK TO s", "DELETE FROM page WHERE id % 2 = 0",
                "FETCH 50 FROM down", "FETCH BACKWARD 3 FROM down", "FETCH 70 FROM up", "SELECT count(*) FROM page",
                "CLOSE up", "CLOSE down", "TRUNCATE page", "ROLLBACK"]:
        oracle.run(sql, site=2, ordered=True)


def test_functions_see_the_whole_table_under_their_own_snapshots(shop):
    shop.run("CREATE FUNCTION items() RETURNS bigint STABLE LANGUAGE plpgsql "
             "AS 'BEGIN RETURN (SELECT count(*) FROM item); END'")
    shop.run("CREATE FUNCTION items_now() RETURNS bigint VOLATILE LANGUAGE sql AS 'SELECT count(*) FROM item'")
    shop.run("DELETE FROM item WHERE id IN (1, 60, 120) RETURNING items(), items_now()", site=3)


def test_privileges_and_row_security(shop, role):
    shop.run(f"GRANT SELECT (id, name) ON item TO {role}")
    shop.run(f"CREATE VIEW big_sale AS SELECT * FROM sale WHERE amount > 10; GRANT SELECT ON big_sale TO {role}")
    shop.run("ALTER TABLE item ENABLE ROW LEVEL SECURITY")
    shop.run("CREATE POLICY own ON item USING (id % 10 = current_setting('app.digit')::int)")
    shop.run(f"SET ROLE {role}; SET app.digit = 7", site=2)
    assert len(shop.run("SELECT id FROM item WHERE 1 / (id % 10) = 0", site=2)) == 12
    assert shop.run("SELECT id FROM item WHERE id = 110", site=2) == []
    shop.run("SELECT count(*) FROM big_sale WHERE item = 12", site=2)
    for sql in "SELECT price FROM item", "SELECT * FROM sale WHERE item = 1 AND day = 1", "DELETE FROM sale":
        assert shop.fails(sql, site=2) == "42501"
    shop.run("RESET ROLE", site=2)


def test_values_of_every_form_cross_unchanged(oracle):
    oracle.run("CREATE DOMAIN positive AS int CHECK (VALUE > 0)", site=2)
    oracle.run("CREATE TYPE pair AS (f float8, at date, p positive[])", site=3)
    oracle.run("CREATE TABLE odd (id uuid PRIMARY KEY, p pair, r regclass, j jsonb, b bit(3), n name, i int4range)")
    oracle.run("""INSERT INTO odd SELECT md5(g::text)::uuid, ROW(g / 7.0, '2020-02-03', ARRAY[g])::pair, 'odd',
                  jsonb_build_object('g', g), g::bit(3), 'n' || g, int4range(0, g) FROM generate_series(1, 70) g""")
    oracle.spread("odd")
    oracle.run("SET datestyle = 'SQL, DMY'; SET extra_float_digits = -5; SET client_encoding = LATIN1", site=2)
    assert oracle.run("SELECT (p).f = (j->>'g')::int / 7.0, (p).at::text, r::text FROM odd WHERE b = B'101'", site=2)
    oracle.everywhere("SELECT id, (p).p::text, j, b, n, i::text FROM odd WHERE i @> 60")


def test_names_of_objects_compare_alike_at_every_site(shop):
    shop.run("CREATE TEMP TABLE takes_oids (a text)", site=2)
    shop.run("CREATE TABLE named (); CREATE DOMAIN names AS regclass[]")
    shop.run("CREATE TABLE audit (id int PRIMARY KEY, subject regclass, others names)")
    shop.run("""INSERT INTO audit SELECT g, ('{named, item, audit}'::regclass[])[g % 3 + 1], '{named}'
                FROM generate_series(1, 90) g""")
    shop.spread("audit")
    for sql in ["SELECT id FROM audit WHERE subject = 'named'::regclass",
                "SELECT id FROM audit WHERE subject::bigint = 'named'::regclass::bigint AND id = 90",
                "SELECT max(subject)::regclass::text FROM audit",
                "SELECT id FROM audit WHERE 'named'::regclass = ANY (others)",
                "SELECT subject::text FROM audit ORDER BY audit.subject"]:
        shop.everywhere(sql, ordered="ORDER BY" in sql)
    shop.run("DELETE FROM audit WHERE subject = 'named'::regclass RETURNING id")


def test_a_split_table_is_never_read_in_parallel_mode(shop):
    shop.run("SELECT set_config(name, 'on', false) FROM pg_settings "
             "WHERE name IN ('force_parallel_mode', 'debug_parallel_query')")
    shop.run("SELECT count(*) FROM item")


def test_a_sample_is_drawn_from_every_node(shop):
    shop.everywhere("SELECT * FROM item TABLESAMPLE SYSTEM (100) WHERE id > 5")
    shop.everywhere("SELECT count(*) FROM item TABLESAMPLE BERNOULLI (0)")
    assert shop.fails("SELECT * FROM item TABLESAMPLE BERNOULLI (101)") == "2202H"
    repeatable = "SELECT id FROM item TABLESAMPLE BERNOULLI (50) REPEATABLE (7) ORDER BY id"
    samples = [column(shop.connection(site), repeatable) for site in shop.cluster.sites]
    assert samples == 3 * samples[:1] and 20 < len(samples[0]) < 100
    passes = "SELECT array_agg(id ORDER BY id) FROM (VALUES (1), (2)) v (n), item TABLESAMPLE BERNOULLI (50) GROUP BY n"
    first, second = column(shop.connection(2), passes)
    assert first == second


def test_reading_runs_no_constraint_of_a_nested_domain(oracle):
    oracle.run("CREATE DOMAIN small AS int; CREATE TYPE box_of AS (gone int, one small, many small[])")
    oracle.run("CREATE TABLE nest (id int PRIMARY KEY, grid small[], boxes box_of[])")
    oracle.run("""INSERT INTO nest SELECT g, format('[0:1][2:3]={{%s,NULL},{3,4}}', g)::small[],
                  ARRAY[ROW(0, g, '{}')::box_of, NULL] FROM generate_series(1, 60) g""")
    oracle.run("ALTER DOMAIN small ADD CHECK (VALUE < 0) NOT VALID; ALTER TYPE box_of DROP ATTRIBUTE gone")
    oracle.spread("nest")
    oracle.everywhere("SELECT id, grid::text, boxes::text FROM nest")


def test_local_only_shows_each_site_its_part(shop, cluster):
    counts = []
    for site in cluster.sites:
        connection = shop.connection(site)
        assert connection.execute("SELECT count(*) FROM item", prepare=True).fetchone() == (120,)
        connection.execute("SET sd.local_only = on")
        counts += connection.execute("SELECT count(*) FROM item", prepare=True).fetchone()
    assert sum(counts) == 120 and all(counts)


def test_sizes_cover_the_whole_table(shop, cluster):
    sql = ("SELECT pg_relation_size('item'), pg_relation_size('item_pkey'), pg_indexes_size('item'), "
           "pg_total_relation_size('item') >= pg_table_size('item') + pg_indexes_size('item')")
    parts = [rows(cluster.connect(site, options=f"-c sd.local_only=on -c search_path={shop.schema}"), sql)[0]
             for site in cluster.sites]
    whole = (*(sum(part[n] for part in parts) for n in range(3)), True)
    assert [rows(shop.connection(site), sql)[0] for site in cluster.sites] == 3 * [whole]


def test_what_cannot_be_right_is_refused(shop):
    with pytest.raises(psycopg.errors.FeatureNotSupported):
        shop.connection(2).execute("CREATE PUBLICATION part FOR TABLE item")
    assert column(shop.connection(2), "SELECT id FROM item WHERE id > 119") == [120]


def test_look_ups_in_an_index(oracle):
    oracle.run("CREATE TABLE word (spelling varchar(20) PRIMARY KEY, gone int, rank int2, body text)")
    oracle.run("""INSERT INTO word SELECT 'w' || g, 0, g, (SELECT string_agg(md5(n::text), '')
                                                           FROM generate_series(g, 99) n)
                  FROM generate_series(1, 90) g""")
    oracle.run("CREATE INDEX ON word (rank DESC)")
    oracle.spread("word")
    oracle.run("ALTER TABLE word DROP gone, ADD added int DEFAULT 7")
    for site in oracle.cluster.sites:
        oracle.run("SET enable_seqscan = off; SET enable_bitmapscan = off", site=site)
    for sql in [
        "SELECT * FROM word WHERE spelling = 'w1'",
        "SELECT added, rank, added FROM word WHERE 'w77' = spelling",
        "SELECT body FROM word WHERE spelling = (SELECT NULL::text)",
        "SELECT spelling FROM word WHERE rank = 5000000000",
        "SELECT spelling FROM word WHERE rank > 3 AND rank <= 60::bigint ORDER BY rank DESC",
        "SELECT spelling FROM word WHERE rank < 40 ORDER BY rank",
    ]:
        oracle.everywhere(sql, ordered=True)
