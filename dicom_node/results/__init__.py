"""From an `Analysis` to result.json, the report picture and the DICOM result objects."""
