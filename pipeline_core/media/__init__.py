"""Pictures, video, EXIF, pages, and files that people type."""
