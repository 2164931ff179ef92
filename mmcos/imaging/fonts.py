"""Fonts for users' names in pictures: matplotlib's own, and for Chinese or any other script, one of the system's."""

import importlib.util
import unicodedata
from contextlib import suppress
from functools import cache
from pathlib import Path

from mmcos.log import logger, printable

# The plain, upright sans-serif faces of Linux, Windows and macOS come before whatever else has the letters.
_PREFERRED = (
    'notosanscjk-regular',
    'msyh',
    'malgun',
    'yugothr',
    'pingfang',
    'applesdgothicneo',
    'wqy-microhei',
)


def drawable(text: str) -> tuple[str, list[str]]:
    """The text as it can be drawn, and each character's font file. One that no font has is spelt as its code."""
    text = unicodedata.normalize('NFC', printable(text))  # macOS stores a Korean syllable in parts
    if missing := {ord(letter): f'\\u{ord(letter):04x}' for letter in text if not _font_with(letter)}:
        _ask_for_a_font()
        text = text.translate(missing)
    return text, list(map(_font_with, text))


@cache
def main_font() -> str:
    """It has far more letters than Pillow's own. Importing matplotlib would be slow."""
    spec = importlib.util.find_spec('matplotlib')
    assert spec is not None and spec.origin is not None
    return str(Path(spec.origin).parent / 'mpl-data/fonts/ttf/DejaVuSans.ttf')


def _font_with(letter: str) -> str:
    if letter.isascii() or ord(letter) in _letters(main_font()):
        return main_font()
    return next((file for file in _system_fonts() if ord(letter) in _letters(file)), '')


@cache
def _system_fonts() -> list[str]:
    """As they are now: matplotlib's own list misses a font that was installed after it."""
    from matplotlib.font_manager import findSystemFonts

    def order(file: str) -> tuple[bool, int, str]:
        name = Path(file).stem.lower()
        return name not in _PREFERRED, len(name), file  # 'Bold' and 'Italic' lengthen a name

    return sorted((file for file in findSystemFonts() if 'lastresort' not in file.lower()), key=order)


@cache
def _letters(file: str) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    with suppress(OSError, RuntimeError):
        if (font := FT2Font(file)).scalable:
            return frozenset(font.get_charmap())
    return frozenset()


@cache
def _ask_for_a_font() -> None:
    logger.warning(
        'No font on this machine has the letters of some names, so pictures show their codes. For Chinese, '
        'Japanese and Korean, install Noto Sans CJK (on Debian and Ubuntu, `apt install fonts-noto-cjk`).'
    )
