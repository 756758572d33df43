"""Metrics, peers and the report."""
