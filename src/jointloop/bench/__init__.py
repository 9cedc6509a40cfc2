"""Benchmarks that each measure their baseline in the same run. `docs/benchmarks.md` has the methods and results."""
