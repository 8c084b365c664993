"""Frames and units, and readers for photos, aerial images and maps."""
