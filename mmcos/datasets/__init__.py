"""The dataset class and its transforms."""
