"""From a file to a `Run`. Start at `source.open_source`."""
