"""Loading and running networks, and clients for vision-language models."""
