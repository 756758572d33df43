"""Locators: where a target may be."""
