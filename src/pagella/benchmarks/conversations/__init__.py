"""Benchmarks of open conversation, which a judge scores."""
