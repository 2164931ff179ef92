"""Which files `mmcos predict` reads, and where each result goes."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from mmcos.errors import MmcosError
from mmcos.folders.pairing import is_hidden
from mmcos.imaging.decoding import IMAGE_SUFFIXES

VIDEO_SUFFIXES = ('.mp4', '.m4v', '.mov', '.avi', '.mkv', '.webm', '.mpg', '.mpeg', '.wmv')
# Photos that cannot be read. They are reported, where other files are passed over.
_UNREADABLE = ('.heic', '.heif', '.jxl', '.jp2', '.dng', '.cr2', '.cr3', '.nef', '.arw', '.dcm')
_LISTED = (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES, *_UNREADABLE)
# Marks a folder of results, so that a second run does not take them for inputs.
MARKER = '.mmcos-results'


@dataclass(frozen=True)
class Job:
    source: Path
    stem: Path  # the outputs' path, without an ending

    @property
    def is_video(self) -> bool:
        return self.source.suffix.lower() in VIDEO_SUFFIXES

    def output(self, extra: str | None = None) -> Path:
        ending = '.mp4' if self.is_video else '.png' if extra is None else f'_{extra}.png'
        return self.stem.with_name(self.stem.name + ending)

    def outputs(self, extras: Sequence[str]) -> set[Path]:
        return {self.output(extra) for extra in (None, *extras)}


def plan(inputs: Sequence[str | Path], out: Path, extras: Sequence[str]) -> tuple[list[Job], list[str]]:
    """The jobs, and a message for each input that gives none."""
    found: dict[Path, tuple[Path, Path]] = {}
    faults = []
    for given in map(Path, inputs):
        files = list(_walk(given)) if given.is_dir() else [given] if given.exists() else []
        if not files:
            faults.append(
                f'{given} holds no images or videos' if given.is_dir() else f'{given} does not exist'
            )
        for file in files:
            relative = file.relative_to(given) if given.is_dir() else Path(file.name)
            found.setdefault(Path(os.path.abspath(file)), (file, relative))
    jobs = _name_apart(list(found.values()), out, extras)
    _protect(jobs, out, extras)
    return jobs, faults


def mark_results(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    if not any(out.iterdir()):
        (out / MARKER).touch()


def _walk(folder: Path) -> Iterator[Path]:
    seen = {folder.resolve()}
    for root, folders, files in os.walk(folder, followlinks=True):
        kept = []
        for name in sorted(folders):
            below = Path(root, name).resolve()
            if not (is_hidden(name) or below in seen or (below / MARKER).exists()):
                kept.append(name)
                seen.add(below)
        folders[:] = kept
        for name in sorted(files):
            if not is_hidden(name) and Path(name).suffix.lower() in _LISTED:
                yield Path(root, name)


def _name_apart(files: list[tuple[Path, Path]], out: Path, extras: Sequence[str]) -> list[Job]:
    """Inputs that would share an output keep their extension in its name, and then get a number."""

    def keys(job: Job) -> list[str]:
        # Some file systems ignore case and the spelling of accents.
        return [unicodedata.normalize('NFC', str(path)).casefold() for path in job.outputs(extras)]

    jobs = [Job(file, out / relative.with_suffix('')) for file, relative in files]
    claims = Counter(key for job in jobs for key in keys(job))
    for index, (file, relative) in enumerate(files):
        if any(claims[key] > 1 for key in keys(jobs[index])):
            job, number = Job(file, out / relative), 1
            while any(claims[key] for key in keys(job)):
                number += 1
                job = Job(file, out / relative.with_name(f'{relative.name}-{number}'))
            claims.update(keys(job))
            jobs[index] = job
    return jobs


def _protect(jobs: list[Job], out: Path, extras: Sequence[str]) -> None:
    """Replace earlier results only. Any other file of an image's name may be the image, or its mask."""
    sources = {job.source.resolve() for job in jobs}
    holds_results = (out / MARKER).exists()
    for job in jobs:
        for path in job.outputs(extras):
            if path.exists() and (not holds_results or path.resolve() in sources):
                raise MmcosError(f'{path} would be overwritten; give --out a new or empty folder.')
