"""HomoNav: one network that finds and names every target."""
