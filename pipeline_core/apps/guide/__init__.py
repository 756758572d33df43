"""Guiding a camera to the same view again."""
