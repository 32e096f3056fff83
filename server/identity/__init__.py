"""Who is calling over HTTP: verified tokens, and nothing else."""
