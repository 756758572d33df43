"""Targets: the files that users give, and the canonical pictures made from them."""
