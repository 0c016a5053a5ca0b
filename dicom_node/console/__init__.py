"""The web console and its JSON API. Importing this loads no web framework."""

from dicom_node.console.server import running_console

__all__ = ["running_console"]
