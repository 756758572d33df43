"""Frozen synthetic sets, and the poses and clutter that all synthesis shares."""
