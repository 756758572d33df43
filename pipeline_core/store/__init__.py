"""What a project keeps on disk. Each format has a version."""
