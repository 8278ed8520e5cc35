"""Run folders: what training leaves on disk."""
