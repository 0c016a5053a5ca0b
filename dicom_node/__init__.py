"""The DICOM node: reading, receiving, working, sending, console and command line."""
