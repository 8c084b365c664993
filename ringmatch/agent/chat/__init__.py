"""Conversations about where a photo was taken: tools, planners and the graph that joins them."""
