"""The one view synthesis: fresh views of targets, painted in batches on the training device."""
