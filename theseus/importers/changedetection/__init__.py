"""Read backups and data directories of changedetection.io."""
