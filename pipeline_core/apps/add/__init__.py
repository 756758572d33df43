"""Adding targets."""
