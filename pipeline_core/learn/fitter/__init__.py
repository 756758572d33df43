"""The networks for shapes: the spotter, which finds markings, and the fitter and its judge."""
