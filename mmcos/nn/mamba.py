from mmcos.nn.scan import mamba_scan  # noqa: F401
