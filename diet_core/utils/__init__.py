"""What every layer uses: errors, progress, safe writing of files, locks, and paths."""
