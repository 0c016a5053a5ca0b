"""The artery as an anatomist sees it: what a place on it is called."""
