"""The frames in which the networks for shapes look, in training and in use."""

# The fitter's crop, and the drawing's box within it.
CROP_PX, BOX_PX = 96, 60
# The fitter gives the log of its error plus this, so that its output starts near zero.
LOG_ERROR_OFFSET = 4
# The spotter says where a marking is once for each cell, and takes multiples of its deepest stride.
CELL_PX, DEEPEST_STRIDE = 8, 32
# A silhouette's picture spans this many standard deviations of its paint.
SILHOUETTE_SPAN = 5.6
