"""A table of road markings and their wear."""
