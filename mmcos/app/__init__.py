"""The pages of `mmcos app` and `mmcos review`, served to this computer alone."""
