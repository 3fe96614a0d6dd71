"""A folder's recordings as they become whole. It is polled, since a network share sends no events."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from dataclasses import replace

from serving.jobs.batch import storage
from serving.jobs.batch.inputs import BatchItem, folder_items

LONGEST_POLL_SECONDS = 2.0
LISTING_SHARE = 0.1  # of the time, at most, so that a large folder is looked at less often

Version = tuple[str, storage.Stamp | None]


class Watcher:
    """A file is whole once it has not changed for `settle_seconds`, and nothing is known to be writing it."""

    def __init__(self, folder: str, settle_seconds: float) -> None:
        self._folder, self._settle_seconds = folder, settle_seconds
        self._seen_at: dict[Version, float] = {}
        self._whole: set[Version] = set()
        self._faults: dict[Version, str] = {}

    def __iter__(self) -> Iterator[list[BatchItem]]:
        """Yield all the whole files, each time that there is a new one among them."""
        while True:
            before, began = self._whole, time.monotonic()
            items = self.look()
            if self._whole - before:
                yield items
            else:
                listing_seconds = time.monotonic() - began
                time.sleep(max(min(LONGEST_POLL_SECONDS, self._settle_seconds / 2), listing_seconds / LISTING_SHARE))

    def look(self) -> list[BatchItem]:
        """Return the files that are whole now."""
        items = {_version(item): item for item in folder_items(self._folder, set()) if item.size_bytes or item.fault}
        now = time.monotonic()
        self._seen_at = {version: self._seen_at.get(version, now) for version in items}
        self._faults = {version: fault for version, fault in self._faults.items() if version in items}
        self._whole = {
            version
            for version, seen_at in self._seen_at.items()
            if version in self._whole
            or (now - seen_at >= self._settle_seconds and not _is_being_written(items[version].location))
        }
        whole = ((version, item) for version, item in items.items() if version in self._whole)
        return [replace(item, fault=self._faults.get(version, item.fault)) for version, item in whole]

    def give_up(self, item: BatchItem, fault: str) -> None:
        """Do not try a file again until it changes."""
        self._faults[_version(item)] = fault


def _version(item: BatchItem) -> Version:
    return item.audio, item.stamp


def _is_being_written(location: str) -> bool:
    """Whether the system says that a program has the file open for writing, as one whose copy has stalled does."""
    if not os.path.isfile(location):
        return False
    try:
        with open(location, "rb") as file:
            if sys.platform == "linux":
                import fcntl

                # A read lease is refused while there is a writer. One who comes meanwhile must not signal us to death.
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return not _is_on_a_share(location)
    except OSError as error:  # Linux gives no lease on another account's file, and Windows locks one that it copies
        return sys.platform == "win32" and isinstance(error, PermissionError)
    return False


def _is_on_a_share(path: str) -> bool:
    """NFS and SMB also refuse a lease when their server has granted none, so there a refusal says nothing."""
    import psutil

    real = os.path.realpath(path)
    mounts = [each for each in psutil.disk_partitions(all=True) if real.startswith(os.path.join(each.mountpoint, ""))]
    innermost = max(reversed(mounts), key=lambda each: len(each.mountpoint), default=None)
    return bool(innermost and innermost.fstype.startswith(("nfs", "cifs", "smb")))
