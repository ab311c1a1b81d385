"""Random schemas, placements, queries and writes, judged by plain PostgreSQL.

A seed decides one round: a schema, its rows and some hundred statements. No statement's result depends on the order
in which rows are read, so every difference is a fault.
"""
