"""Scalars from TensorBoard event files, read without TensorFlow or protobuf."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

_DEPTH = 6
_FLOAT, _DOUBLE = 1, 2  # TensorFlow's data types


def event_files(own: Path, shared: Path, hosts: Iterable[str], since: float) -> list[Path]:
    """Those written to after `since`, oldest first.

    Other jobs may write to `shared` too. A writer puts its host into the file's name, which tells them apart.
    """
    found = set()
    for root, marks in ((own, [""]), (shared, [f".{host}" for host in hosts])):
        for folder, children, names in os.walk(root):
            deep = len(Path(folder).relative_to(root).parts) >= _DEPTH
            children[:] = [name for name in children if not deep and not _is_noise(Path(folder, name))]
            ours = (name for name in names if ".tfevents." in name and any(mark in name for mark in marks))
            found |= {Path(folder, name).resolve() for name in ours}
    times = {path: path.stat().st_mtime for path in found if path.is_file()}
    return sorted((path for path in times if times[path] >= since), key=lambda path: times[path])


def _is_noise(folder: Path) -> bool:
    return folder.name.startswith(".") or folder.name in ("site-packages", "node_modules", "proc", "sys")


def scalars(path: Path) -> Iterator[tuple[int, str, float]]:
    """Step, name and value. A file that is cut off gives what it has."""
    with path.open("rb") as file:
        while len(header := file.read(12)) == 12:  # a length and its checksum
            size = int.from_bytes(header[:8], "little")
            if size > path.stat().st_size or len(record := file.read(size + 4)) < size + 4:
                return
            try:
                event = dict(_fields(record[:size]))
                for _, entry in _fields(event.get(5, b"")):  # Event.summary
                    value = dict(_fields(entry))
                    if (number := _number(value)) is not None:
                        yield event.get(2, 0), value[1].decode(), number
            except (IndexError, KeyError, TypeError, ValueError, struct.error):
                continue


def _number(value: dict[int, Any]) -> float | None:
    """A Summary.Value holds a simple_value, or a tensor that may have one element."""
    tensor = dict(_fields(value.get(8, b"")))
    raw = value.get(2) or tensor.get(4) or tensor.get(5) or tensor.get(6) or b""
    form = {_FLOAT: "<f", _DOUBLE: "<d"}.get(tensor.get(1, _FLOAT))
    if not form or len(raw) != struct.calcsize(form):
        return None
    (number,) = struct.unpack(form, raw)
    return float(f"{number:.7g}" if form == "<f" else number)


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    """A protobuf message's field numbers, each with an integer or with bytes."""
    position = 0

    def varint() -> int:
        nonlocal position
        number = shift = 0
        while True:
            byte = message[position]
            number, shift, position = number | (byte & 0x7F) << shift, shift + 7, position + 1
            if byte < 0x80:
                return number

    while position < len(message):
        field, kind = divmod(varint(), 8)
        if kind == 0:
            yield field, varint()
        else:
            size = varint() if kind == 2 else {1: 8, 5: 4}[kind]
            position += size
            yield field, message[position - size : position]
