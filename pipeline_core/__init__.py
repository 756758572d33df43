"""Planemark's logic. It knows nothing of DVC, Prefect or MLflow."""
