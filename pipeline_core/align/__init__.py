"""Using a model: locate, focus, refine, verify."""
