"""Which files `mmcos predict` reads, and what each one's results are called."""

import hashlib
import os
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mmcos.errors import name_some
from mmcos.folders.layouts import masks_among
from mmcos.folders.record import recorded_results
from mmcos.folders.results import OF_VIDEOS, picture_name
from mmcos.folders.walking import is_picture, walk
from mmcos.imaging.video import VIDEO_SUFFIXES
from mmcos.log import logger

# File systems allow 255 bytes, of which an ending such as `-2_restored.png` needs some.
_MAX_STEM_BYTES = 235


@dataclass(slots=True)
class Job:
    source: Path
    place: str  # its absolute path
    state: str  # its size and time, from before it is read
    name: str  # its path below its input folder, and no other job's
    is_video: bool  # FFmpeg is tried on any file that was named and is no picture
    is_mask: bool = False  # of another image, and so skipped
    stem: str = ''  # the outputs' path below the output folder, without an ending

    def outputs(self, extras: Sequence[str], has_frames: bool = False) -> dict[str | None, str]:
        """By their kind. None is a photo's map, or the overlay of a video or a stack."""
        if self.is_mask:
            return {}
        if not (self.is_video or has_frames):
            return {kind: picture_name(self.stem, kind) for kind in (None, *extras)}
        stem = self.stem if self.is_video else self.stem + self.source.suffix  # a video may be its namesake
        return {
            None: f'{stem}.mp4',
            **{kind: stem + end for kind, end in OF_VIDEOS.items() if kind in extras},
        }


def plan(
    inputs: Sequence[Path], extras: Sequence[str], known: Mapping[str, tuple[str, str]]
) -> tuple[list[Job], list[str]]:
    """The jobs, and a message for each input that gives none.

    known: by their places, the names and stems that files got in earlier runs. They keep those.
    """
    jobs: dict[str, Job] = {}
    faults = []
    for given in inputs:
        found = _jobs_in(given) if given.is_dir() else [_job(given, given.name)] if given.exists() else []
        if not found:
            faults.append(f'{given} {"holds no images or videos" if given.is_dir() else "does not exist"}')
        for job in found:
            jobs.setdefault(job.place, job).is_mask &= job.is_mask
    _name_apart(list(jobs.values()), known)
    _stem_apart(list(jobs.values()), extras, known)
    return list(jobs.values()), faults


def _job(file: Path, name: str) -> Job:
    state = ''
    with suppress(OSError):  # whoever reads the file names it
        status = os.stat(file)
        state = f'{status.st_size} {status.st_mtime_ns}'
    return Job(file, os.path.abspath(file), state, name, not is_picture(file))


def _jobs_in(root: Path) -> list[Job]:
    """The photos and videos below a folder. Whatever else is there is named."""
    folders = list(walk(root))  # before the records are read, as another process may be writing results
    files = [path for _, _, paths in folders for path in paths]
    results = set[Path]().union(*(recorded_results(folder) for folder, _, _ in folders))
    # Unless results are what the user points at, such as restored photos.
    if results and not results.issuperset(files):
        files = [path for path in files if path not in results]
    jobs, others, depth = [], [], len(root.parts)
    for path in files:
        job = _job(path, '/'.join(path.parts[depth:]))
        if job.is_video and path.suffix.lower() not in VIDEO_SUFFIXES:
            others.append(path)
        else:
            jobs.append(job)
    if others:
        logger.warning(f'Skipped, as they are not photos or videos by their names: {name_some(others)}.')
    if masks := masks_among([job.source for job in jobs if not job.is_video]):
        logger.warning(
            f'Skipped, as they are the masks of other images: {name_some(sorted(masks))}. '
            'Name such a file as an input to have it judged.'
        )
        for job in jobs:
            job.is_mask = job.source in masks
    return jobs


def _name_apart(jobs: list[Job], known: Mapping[str, tuple[str, str]]) -> None:
    """Where two inputs hold one name, names begin at the folder that holds them all."""
    if len({job.name for job in jobs}) < len(jobs):
        depth = len(os.path.commonprefix([Path(job.place).parts for job in jobs]))
        for job in jobs:
            job.name = _name_from(job.place, depth)
    taken = set()
    for job in sorted(jobs, key=lambda job: job.place not in known):
        job.name = known[job.place][0] if job.place in known else job.name
        if job.name in taken:
            job.name = _name_from(job.place, 0)
        taken.add(job.name)


def _name_from(place: str, depth: int) -> str:
    anchor, *parts = Path(place).parts
    return '/'.join(filter(None, [anchor.strip('\\/:'), *parts][depth:]))


def _stem_apart(jobs: list[Job], extras: Sequence[str], known: Mapping[str, tuple[str, str]]) -> None:
    """Inputs that would share an output keep their extension in its name, and then get a number."""

    def keys(job: Job) -> list[str]:
        # Some file systems ignore case and the spelling of accents.
        return [unicodedata.normalize('NFC', name).casefold() for name in job.outputs(extras).values()]

    for job in jobs:
        job.stem = _shortened(os.path.splitext(job.name)[0])
    claims, taken = Counter(key for job in jobs for key in keys(job)), set[str]()
    for job in sorted(jobs, key=lambda job: job.place not in known):
        if job.place in known:
            job.stem = known[job.place][1]
        elif any(claims[key] > 1 for key in keys(job)):
            job.stem = _shortened(job.name)
        number = 1
        while not taken.isdisjoint(own := keys(job)):
            number += 1
            job.stem = _shortened(f'{job.name}-{number}')
        taken.update(own)


def _shortened(stem: str) -> str:
    folder, slash, last = stem.rpartition('/')
    if len(encoded := os.fsencode(last)) <= _MAX_STEM_BYTES:
        return stem
    start = encoded[: _MAX_STEM_BYTES - 9].decode(errors='ignore')
    return f'{folder}{slash}{start}-{hashlib.sha256(encoded).hexdigest()[:8]}'
