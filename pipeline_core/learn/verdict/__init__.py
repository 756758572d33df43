"""Fitting the model that judges photo targets."""
