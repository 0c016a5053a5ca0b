"""The durable queue, results and deliveries, and the file spool.

Open a `storage.store.Store`, and hand it to the functions of the other modules.
"""
