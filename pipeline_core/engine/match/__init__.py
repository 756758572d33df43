"""Geometric matching of two images that need not show the same object."""
