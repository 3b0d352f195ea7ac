"""Models and snapshots on disk."""
