"""Reading, pairing and degrading images, without torch."""
