"""`mmcos app`: a page on this computer for trying models on photos."""
