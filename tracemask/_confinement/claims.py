"""Claims: the files, folders and sockets that a run may write without a witness reporting it."""

from __future__ import annotations

import os
from typing import NamedTuple


class Target(NamedTuple):
    """Something outside the process that is written to."""

    name: str
    """As reports and `allow_tools` spell it, such as "file out/a.parquet"."""
    key: str
    """A file's real path, or what tells a socket or a pipe from any other."""

    @classmethod
    def file(cls, path: str, working_folder: str) -> Target:
        return cls(f"file {path.removeprefix(working_folder + os.sep)}", path)

    @property
    def is_file(self) -> bool:
        return self.name.startswith("file ")


class Claims(set[str]):
    """The keys of the targets that are accounted for. A folder covers all that is in it."""

    def covers(self, key: str) -> bool:
        while key and key not in self:
            key = key.rpartition(os.sep)[0]
        return bool(key)
