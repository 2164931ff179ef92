from mmcos.nn.nun.derun import LearnedPrompt  # noqa: F401
