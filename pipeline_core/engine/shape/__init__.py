"""Measuring a shape: its outline against the edges of paint."""
