"""Runs random list appends and reads on a cluster under faults, and checks that one server could have answered so."""
