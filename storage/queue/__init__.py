"""Work that waits: jobs, deliveries, and the nodes and peers that they wait for."""
