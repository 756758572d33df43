"""One thin module for each DVC stage, and the history that they write to.

A project's link_code stage runs again when this file changes. That is how `dvc repro` comes to ask
for `planemark upgrade`, so change it in any release that changes dvc.yaml.
"""
