"""The `Driver` interface, its registry, and one package for each way of reaching a robot."""
