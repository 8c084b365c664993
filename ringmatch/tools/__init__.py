"""What the agent calls: match, sample, zoom, rings, plots, fuse and report."""
