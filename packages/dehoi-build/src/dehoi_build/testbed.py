"""The testbed folder: what is finished in it, and the manifests and record that list it."""

import csv
import hashlib
import io
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from dehoi_build import layout
from dehoi_build.gallery import write_gallery
from dehoi_build.layout import ClipFiles
from dehoi_build.prompts import Job
from dehoi_build.selection import Selection
from dehoi_build.settings import Settings
from hoi_data import Clip, InputError, write_manifest
from hoi_data.files import check_format_version, read_json, write_json, write_text

FORMAT_VERSION = 1
Record = dict[str, Any]


class Testbed:
    """Workers share it without locks: each writes its own clips, and every write is atomic."""

    def __init__(self, root: Path, selection: Selection, settings: Settings) -> None:
        self.root, self.selection, self.settings = root, selection, settings

    def files(self, job: Job) -> ClipFiles:
        return ClipFiles(self.root, job.clip.id)

    def check(self, *, overwrite: bool) -> None:
        """Refuse a folder that holds other work, before anything is written to it."""
        path = self.root / layout.RECORD
        manifests = (f"{variant}.csv" for variant in self.settings.variants)
        ours = (*manifests, *layout.FOLDERS, layout.GALLERY, layout.VERBS)
        # In this order, because another worker may be starting the testbed right now.
        taken = [name for name in ours if (self.root / name).exists()]
        if not path.exists():
            if taken:
                raise InputError(
                    f"{self.root}: has {taken[0]} but is no testbed. Give a new --out."
                )
            return
        record = _read(path)
        finished = {path for path in self.root.glob(f"{layout.CLIP_RECORDS}/[!.]*") if _built(path)}
        for name, value in self._settings().items():
            if finished and (stored := record.get("settings", {}).get(name)) != value:
                raise InputError(
                    f"{self.root}: was built with {name} {stored}, not {value}. "
                    "Use the same settings to resume it, or give a new --out."
                )
        others = finished - {self.files(job).record for job in self.selection.jobs}
        if others and not overwrite:
            raise InputError(
                f"{self.root}: holds the clip {min(others).stem}, which is no longer selected. "
                "Add --overwrite to list the present clips only, or give a new --out."
            )

    def is_due(self, job: Job, *, overwrite: bool) -> bool:
        """Whether the clip is unbuilt, failed last time, or has changed and may be overwritten."""
        path = self.files(job).record
        if not _built(path):
            return True
        if _read(path).get("fingerprint") == _fingerprint(job):
            return False
        if not overwrite:
            raise InputError(
                f"{self.root}: the video, times or cues of {job.clip.id} changed after it was "
                "built. Add --overwrite to rebuild the changed clips, or give a new --out."
            )
        return True

    def start(self) -> None:
        write_json(self.root / layout.RECORD, self._summary(self._records(), complete=False))

    def clear_clip(self, job: Job) -> ClipFiles:
        """Make way for a new attempt. A record of failure stays, as others may be reading it."""
        files = self.files(job)
        if _built(files.record):
            files.record.unlink()
        files.clear()
        return files

    def record_clip(self, job: Job, facts: Record) -> None:
        """`facts` has a `reason` if the clip failed."""
        record = {"format_version": FORMAT_VERSION, "id": job.clip.id, **facts}
        if "reason" not in facts:
            record["fingerprint"] = _fingerprint(job)
        write_json(self.files(job).record, record)

    def finish(self) -> Record:
        """Write the listings if no clip is still to come, and return the testbed's record."""
        records = self._records()
        while len(records) == len(self.selection.jobs):
            summary = self._summary(records, complete=True)
            self._write_listings(records, summary)
            # Another worker may have retried a failed clip meanwhile.
            listed, records = records, self._records()
            if listed == records:
                return summary
        return self._summary(records, complete=False)

    def _records(self) -> dict[str, Record]:
        paths = {job.clip.id: self.files(job).record for job in self.selection.jobs}
        return {key: _read(path) for key, path in paths.items() if path.exists()}

    def _settings(self) -> Record:
        return {**asdict(self.settings), "controls": list(self.settings.controls)}

    def _summary(self, records: dict[str, Record], *, complete: bool) -> Record:
        reasons = {clip.id: reason for clip, reason in self.selection.dropped}
        reasons |= {key: record["reason"] for key, record in records.items() if "reason" in record}
        return {
            "format_version": FORMAT_VERSION,
            "version": version("dehoi-build"),
            "complete": complete,
            "synthetic": any(job.clip.synthetic for job in self.selection.jobs),
            "inpainter": self.settings.inpainter,
            "settings": self._settings(),
            "clips": len(records.keys() - reasons.keys()),
            "flagged": [
                {"id": k, "flags": r["flags"]} for k, r in records.items() if r.get("flags")
            ],
            "dropped": [{"id": key, "reason": reason} for key, reason in reasons.items()],
        }

    def _write_listings(self, records: dict[str, Record], summary: Record) -> None:
        built = [job for job in self.selection.jobs if "reason" not in records[job.clip.id]]
        write_gallery(self.root, summary, [(job.clip, records[job.clip.id]) for job in built])
        if self.selection.verbs:
            text = io.StringIO()
            rows = [("id", "key"), *enumerate(self.selection.verbs)]
            csv.writer(text, lineterminator="\n").writerows(rows)
            write_text(self.root / layout.VERBS, text.getvalue())
        # `original.csv` comes last, since it is what marks a folder as ready to evaluate.
        for variant in reversed(self.settings.variants if built else ()):
            clips = [self._listed(job, variant) for job in built]
            write_manifest(self.root / f"{variant}.csv", clips)
        write_json(self.root / layout.RECORD, summary)

    def _listed(self, job: Job, variant: str) -> Clip:
        clip, files = job.clip, self.files(job)
        return replace(
            clip,
            video=files.video(variant),
            group=clip.group or clip.video.stem,
            start=None,
            end=None,
            fps=None,
            cues=files.cues if variant == "original" else None,
        )


def _read(path: Path) -> Record:
    record: Record = read_json(path)
    check_format_version(record, FORMAT_VERSION, path)
    return record


def _built(path: Path) -> bool:
    return path.exists() and "reason" not in _read(path)


def _fingerprint(job: Job) -> str:
    """It holds no paths or dates, so that the data may be moved between runs."""
    clip = job.clip
    size = clip.video.stat().st_size if clip.video.is_file() else None
    text = repr((clip.video.name, size, clip.start, clip.end, clip.fps, job.fingerprint()))
    return hashlib.sha256(text.encode()).hexdigest()[:16]
