"""Evolution and pruning into a Pareto archive."""
