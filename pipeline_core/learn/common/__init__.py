"""What every model shares: backbones, the loop, its optimiser and stored weights."""
