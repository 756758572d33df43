"""Prefect flows over the DVC graph. The only importer of Prefect."""
