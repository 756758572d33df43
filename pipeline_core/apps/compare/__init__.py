"""What changed between visits."""
