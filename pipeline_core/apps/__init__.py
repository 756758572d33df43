"""A folder for each job, with its pages."""
