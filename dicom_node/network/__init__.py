"""Talking to peers: receiving over DICOM, and sending over DICOM and DICOMweb."""
