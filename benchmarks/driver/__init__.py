"""What `benchmarks/run` runs."""
