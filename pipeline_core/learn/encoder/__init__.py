"""The encoder, which describes the cells of photos and references alike."""
