"""What the node knows: runs, studies, analyses and the audit trail."""
