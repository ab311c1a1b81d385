"""pg_dump and pg_restore, between a cluster and plain PostgreSQL."""
import re
import subprocess

import pytest
from psycopg.conninfo import make_conninfo

from support import column, value
from support.oracle import PLAIN_DATABASE

APPLICATION = """
  CREATE EXTENSION pg_trgm;
  CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
  CREATE TYPE tier AS ENUM ('free', 'pro');
  CREATE TYPE place AS (city text, tier tier);
  CREATE TYPE span AS RANGE (subtype = float8);
  CREATE DOMAIN email AS text CHECK (VALUE LIKE '%@%');
  CREATE TABLE customer (name text COLLATE blind PRIMARY KEY, email email UNIQUE, place place, spans span[]);
  CREATE TABLE purchase (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, buyer text COLLATE blind REFERENCES customer,
                         previous int REFERENCES purchase, note text,
                         length int GENERATED ALWAYS AS (length(note)) STORED);
  CREATE TABLE event (id serial, day int, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
  CREATE TABLE early PARTITION OF event FOR VALUES FROM (0) TO (1);
  CREATE TABLE late PARTITION OF event DEFAULT;
  CREATE UNLOGGED TABLE journal (line text);
  INSERT INTO customer
    SELECT 'Name' || n, n || '@x', (n, 'pro')::place, ARRAY[span(0, n)] FROM generate_series(1, 50) n;
  INSERT INTO purchase (buyer, previous, note)
    SELECT 'NAME' || n % 50 + 1, 61 - n, md5(n::text) FROM generate_series(1, 60) n;
  INSERT INTO event (day) SELECT n % 2 FROM generate_series(1, 90) n;
  INSERT INTO journal SELECT E'a\\tb' || n FROM generate_series(1, 60) n;
  CREATE INDEX ON purchase USING gin (note gin_trgm_ops);
  CREATE STATISTICS pairs ON id, previous FROM purchase;
  CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO journal VALUES (1); RETURN NULL; END';
  CREATE TRIGGER note AFTER INSERT ON purchase FOR EACH ROW EXECUTE FUNCTION note();
  CREATE POLICY own ON customer USING (email = current_user);
  ALTER TABLE customer ENABLE ROW LEVEL SECURITY;
  CREATE VIEW buyer AS SELECT name, id FROM customer JOIN purchase ON buyer = name;
  CREATE MATERIALIZED VIEW total AS SELECT day, count(*) FROM event GROUP BY day;
  COMMENT ON TABLE customer IS 'people'"""
# What differs between two dumps of the same contents. A sequence skips the values that sites have been granted.
INCIDENTAL = re.compile(r"^(--|\\(un)?restrict|SELECT pg_catalog.setval)")


@pytest.fixture
def run(cluster):
    """Runs one of the server's client programs, and returns its output."""
    programs = value(cluster.connect(), "SELECT setting FROM pg_config WHERE name = 'BINDIR'")

    def run_program(name, *arguments, script=None):
        done = subprocess.run([f"{programs}/{name}", *arguments], input=script, capture_output=True, text=True,
                              timeout=120)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        return done.stdout

    return run_program


def contents(script):
    return sorted(line for line in script.splitlines() if not INCIDENTAL.match(line))


def check_works(oracle):
    oracle.spread("customer", "purchase", "early", "late", "journal")
    oracle.everywhere("SELECT * FROM buyer WHERE name = 'name7'")
    oracle.everywhere("SELECT * FROM total")
    assert len(oracle.everywhere("SELECT id FROM purchase WHERE note % left(md5('9'), 20)")) == 1
    assert oracle.fails("INSERT INTO customer VALUES ('NAME9')", site=2) == "23505"
    assert oracle.fails("INSERT INTO customer VALUES ('new', '9@x')", site=2) == "23505"
    assert oracle.fails("DELETE FROM purchase WHERE id = 1", site=3) == "23503"
    for site in oracle.cluster.sites:
        assert value(oracle.connection(site), "SELECT nextval('purchase_id_seq')") > 60


def test_dumps_go_both_ways(oracle, cluster, run, tmp_path):
    plain = make_conninfo(cluster.url(), dbname=PLAIN_DATABASE)
    ours = ["--schema", oracle.schema, "--extension", "pg_trgm"]
    oracle.run(APPLICATION)
    check_works(oracle)
    expected = contents(run("pg_dump", *ours, plain))
    script = run("pg_dump", *ours, cluster.url(3))
    assert contents(script) == expected

    oracle.sessions(1)[1].execute(f"DROP SCHEMA {oracle.schema} CASCADE")
    run("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", plain, script=script)
    assert contents(run("pg_dump", *ours, plain)) == expected

    archive = tmp_path / "archive"
    for source, how in (plain, "--jobs=3"), (cluster.url(1), "--single-transaction"):
        run("pg_dump", *ours, "--format=custom", "--file", archive, source)
        oracle.connection().execute(f"DROP SCHEMA {oracle.schema} CASCADE")
        run("pg_restore", how, "--dbname", cluster.url(2), archive)
        check_works(oracle)
        assert contents(run("pg_dump", *ours, cluster.url(3))) == expected


def test_a_dump_of_the_whole_database_shows_nothing_of_the_extension(cluster, run):
    assert "spindle" in column(cluster.connect(2), "SELECT extname FROM pg_extension")
    assert not re.findall(r".*(?:spindle|\bsd[._]).*", run("pg_dump", "--clean", "--schema-only", cluster.url(2)))
