"""Warps and robust fitting."""
