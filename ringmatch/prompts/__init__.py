"""Prompt templates and their one renderer."""
