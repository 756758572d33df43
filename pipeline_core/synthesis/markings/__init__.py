"""Made-up markings, and the streets and floors on which the fitter learns to find them."""
