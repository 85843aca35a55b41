"""One module for each benchmark, which defines `BENCHMARK`."""
