"""Turnkeeper's benchmarks. Run them with `make bench`, and see `make bench ARGS=--help`."""
