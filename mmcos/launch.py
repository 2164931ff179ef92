"""What a process knows of its launcher before torch is imported."""

import os


def is_first_process() -> bool:
    return os.environ.get('RANK', '0') == '0'
