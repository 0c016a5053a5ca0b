"""The running node: its workers, senders and housekeeping around one store."""
