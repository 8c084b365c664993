"""Accuracy suites, hard pairs, metrics, run records and benchmarks."""
