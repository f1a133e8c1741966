"""Index directories of files: change detection and text extraction."""
