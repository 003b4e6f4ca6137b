"""Flumen's benchmarks, beside its peers."""
