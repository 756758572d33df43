"""One thin module for each DVC stage, and their history. The only importer of MLflow."""
