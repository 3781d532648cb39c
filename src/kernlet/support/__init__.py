"""What every layer may use: errors, the cache, downloads, atomic files, locks and the process's resources."""
