"""Scoring the engine on whole runs in which a lesion is boxed."""
