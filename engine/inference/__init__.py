"""Model bundles, the runtimes that run their networks, and what is read from their outputs."""
