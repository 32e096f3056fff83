"""Trials: questions about a config and its tools, asked apart from any host."""
