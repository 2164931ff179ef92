"""NUN: Nested Unfolding Network for Real-World Concealed Object Segmentation (arXiv 2511.18164)."""
