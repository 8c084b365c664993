"""Training: LoRA adapters, ring heads, matchers and their losses."""
