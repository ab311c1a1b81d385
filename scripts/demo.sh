#!/usr/bin/env bash
# Starts three sites and shows a table spreading over them. Usage: demo.sh PATH_TO_SPINDLE
set -euo pipefail

spindle=$1
# Not in the checkout, which the user that runs the servers for root may be unable to enter.
cluster=${SPINDLE_DEMO_DIR:-/var/tmp/spindle-demo-$EUID}

# on SITE: runs the statements on standard input there, showing each.
on() {
  printf '\n==== At site%s ====\n' "$1"
  "$spindle" sql "$cluster" --site "$1" --no-psqlrc --quiet --echo-all --set ON_ERROR_STOP=1 --pset pager=off
}

"$spindle" up "$cluster" ${SPINDLE_DEMO_PORT:+--port "$SPINDLE_DEMO_PORT"} --set sd.segment_capacity=1000
"$spindle" sql "$cluster" --no-psqlrc --quiet -c 'SET client_min_messages = warning' \
  -c 'DROP TABLE IF EXISTS orders, customers CASCADE'

on 1 <<'END'
-- Ordinary tables. In this cluster a segment splits at 1000 rows.
CREATE TABLE customers (id int PRIMARY KEY, region text NOT NULL);
CREATE TABLE orders (id int PRIMARY KEY, customer_id int NOT NULL, amount numeric NOT NULL);
INSERT INTO customers SELECT g, (ARRAY['north', 'east', 'south', 'west'])[1 + g % 4] FROM generate_series(1, 100) g;
INSERT INTO orders SELECT g, 1 + g % 100, g % 50 FROM generate_series(1, 500) g;
SELECT table_name, node, lower, upper, rows FROM sd.segments WHERE table_name = 'orders'::regclass;
-- The table outgrows its segment, and splits in the background. sd_settle waits for that.
INSERT INTO orders SELECT g, 1 + g % 100, g % 50 FROM generate_series(501, 2800) g;
SELECT sd_settle() \gset
SELECT table_name, node, lower, upper, rows FROM sd.segments WHERE table_name = 'orders'::regclass;
END

on 3 <<'END'
-- Any site answers for the whole database.
SELECT region, count(*), sum(amount) FROM orders o JOIN customers c ON c.id = o.customer_id GROUP BY 1 ORDER BY 1;
EXPLAIN (COSTS OFF) SELECT region, sum(amount) FROM orders o JOIN customers c ON c.id = o.customer_id GROUP BY 1;
END

cat <<END
The sites are still running:
  $spindle sql $cluster --site 2    # psql on a site
  $spindle url $cluster             # a URL for any PostgreSQL client
  $spindle status $cluster          # sites, tables and segments
  $spindle down $cluster            # stop
END
