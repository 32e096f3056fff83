"""A small shop behind Toolkeeper, and a scripted host that uses it."""
