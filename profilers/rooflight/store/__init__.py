"""Where runs and caches live on disk."""
