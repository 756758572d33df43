"""Measuring a photo target: its patches against the photo."""
