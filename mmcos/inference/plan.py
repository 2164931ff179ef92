"""Which files `mmcos predict` reads, and where each result goes."""

import hashlib
import os
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mmcos.errors import name_some
from mmcos.folders.layouts import masks_among
from mmcos.folders.outputs import Results, recorded_results
from mmcos.folders.walking import is_picture, walk
from mmcos.imaging.decoding import IMAGE_SUFFIXES
from mmcos.imaging.video import VIDEO_SUFFIXES
from mmcos.log import logger

TABLES = ('images.csv', 'objects.csv', 'objects.json')
# File systems allow 255 bytes, of which an ending such as `-2_restored.png` needs some.
_MAX_STEM_BYTES = 235


@dataclass(frozen=True)
class Job:
    source: Path
    name: str  # its path below the folder that it was found in
    stem: Path  # the outputs' path, without an ending

    @property
    def is_video(self) -> bool:
        """FFmpeg is tried on any file that was named and is no picture."""
        return not is_picture(self.source)

    def output(self, extra: str | None = None) -> Path:
        ending = '.mp4' if self.is_video else '.png' if extra is None else f'_{extra}.png'
        return self.stem.with_name(self.stem.name + ending)

    def outputs(self, extras: Sequence[str]) -> set[Path]:
        return {self.output(extra) for extra in (None, *extras)}


def plan(inputs: Sequence[str | Path], out: Path, extras: Sequence[str]) -> tuple[list[Job], list[str]]:
    """The jobs, and a message for each input that gives none."""
    found: dict[str, tuple[Path, Path]] = {}
    faults = []
    for given in map(Path, inputs):
        files = _inputs_in(given) if given.is_dir() else [given] if given.exists() else []
        if not files:
            faults.append(
                f'{given} holds no images or videos' if given.is_dir() else f'{given} does not exist'
            )
        for file in files:
            relative = file.relative_to(given) if given.is_dir() else Path(file.name)
            found.setdefault(os.path.abspath(file), (file, relative))
    return _name_apart(list(found.values()), out, extras), faults


def guard(jobs: Sequence[Job], out: Path, extras: Sequence[str], tables: bool) -> Results:
    sources = [job.source for job in jobs]
    planned: dict[Path, Path | Sequence[Path]] = {
        path: job.source for job in jobs for path in job.outputs(extras)
    }
    if tables:
        planned.update({out / name: sources for name in TABLES})
    return Results(out, planned, sources)


def _inputs_in(root: Path) -> list[Path]:
    """The photos and videos below a folder. Whatever else is there is named."""
    files: list[Path] = []
    results: set[Path] = set()
    for folder, _, names in walk(root):
        results |= recorded_results(folder)
        files += names
    if not results.issuperset(files):  # unless results are what the user points at, such as restored images
        files = [path for path in files if path not in results]
    known = [path for path in files if is_picture(path) or path.suffix.lower() in VIDEO_SUFFIXES]
    if others := sorted(set(files) - set(known)):
        logger.warning(f'Skipped, as they are not photos or videos by their names: {name_some(others)}.')
    if masks := masks_among([path for path in known if path.suffix.lower() in IMAGE_SUFFIXES]):
        logger.warning(f'Skipped, as they are the masks of other images: {name_some(sorted(masks))}.')
    return [path for path in known if path not in masks]


def _name_apart(files: list[tuple[Path, Path]], out: Path, extras: Sequence[str]) -> list[Job]:
    """Inputs that would share an output keep their extension in its name, and then get a number."""

    def keys(job: Job) -> list[str]:
        # Some file systems ignore case and the spelling of accents.
        return [unicodedata.normalize('NFC', str(path)).casefold() for path in job.outputs(extras)]

    def job_for(file: Path, relative: Path, stem: str) -> Job:
        return Job(file, relative.as_posix(), out / relative.parent / _shortened(stem))

    jobs = [job_for(file, relative, relative.stem) for file, relative in files]
    claims = Counter(key for job in jobs for key in keys(job))
    for index, (file, relative) in enumerate(files):
        if any(claims[key] > 1 for key in keys(jobs[index])):
            job, number = job_for(file, relative, relative.name), 1
            while any(claims[key] for key in keys(job)):
                number += 1
                job = job_for(file, relative, f'{relative.name}-{number}')
            claims.update(keys(job))
            jobs[index] = job
    return jobs


def _shortened(stem: str) -> str:
    encoded = os.fsencode(stem)
    if len(encoded) <= _MAX_STEM_BYTES:
        return stem
    return (
        f'{encoded[: _MAX_STEM_BYTES - 9].decode(errors="ignore")}-{hashlib.sha256(encoded).hexdigest()[:8]}'
    )
