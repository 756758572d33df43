"""`planemark serve`: aligning and comparing over HTTP."""
