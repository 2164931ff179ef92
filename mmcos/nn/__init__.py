"""The networks, in plain torch: tensors in, tensors out."""
