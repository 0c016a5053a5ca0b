"""The durable queue, results and deliveries, and the file spool."""
