"""Aligning many files."""
