"""Alignments of many files, as lines, pictures, a survey and a page."""
