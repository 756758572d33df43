"""Geometric matching (Rocco, Arandjelović and Sivic): a warp regressed from two images."""
