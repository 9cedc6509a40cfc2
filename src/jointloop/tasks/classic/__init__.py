"""Classic control benchmarks, which run only in simulation."""
