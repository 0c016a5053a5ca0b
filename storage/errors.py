"""Importing this loads no library."""


class StorageError(Exception):
    """The request cannot be met; the message says why."""
