"""Scripts that reproduce the papers and run the benchmarks."""
