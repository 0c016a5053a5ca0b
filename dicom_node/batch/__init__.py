"""`angionode analyze` over many files: finding them, sharing them out, and resuming."""
