"""Files on disk: walking, pairing, layouts, splits, checks, and the guard on outputs."""
