"""Times and peak memory: `make bench`. Run it on an idle machine."""
