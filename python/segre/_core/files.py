"""Paths, and writing a file whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Literal

from segre._core.errors import InputError


def as_path(path: object, name: str = "path", remedy: str = "give a file's name") -> str:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"{name} has type {type(path).__name__}; {remedy}")
    text = os.fsdecode(path)
    with suppress(UnicodeEncodeError):
        if b"\0" not in os.fsencode(text):
            return text
    raise InputError(f"{name} is {text!r}, which no file can be called; {remedy}")


@contextmanager
def whole_file(path: str | os.PathLike[str], mode: Literal["t", "b"]) -> Iterator[IO[Any]]:
    """UTF-8 text or bytes for a file that is replaced when the block succeeds."""
    text: dict[str, Any] = {"encoding": "utf-8", "newline": ""} if mode == "t" else {}
    with writing_to(os.fspath(path)):
        if is_device(Path(path)):
            with Path(path).open(f"a{mode}", **text) as stream:
                yield stream
            return
        target = Path(os.path.realpath(path))
        draft = _draft(target)
        try:
            with draft.open(f"x{mode}", **text) as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise now what `whole_file` would, and leave nothing behind if a long run is killed."""
    if not is_device(Path(path)):
        with writing_to(os.fspath(path)):
            if Path(path).is_dir():
                raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
            draft = _draft(Path(os.path.realpath(path)))
            draft.touch(exist_ok=False)
            draft.unlink()


def _draft(target: Path) -> Path:
    return target.with_name(f".segre-{secrets.token_hex(6)}.part")


@contextmanager
def writing_to(place: str) -> Iterator[None]:
    if not place:
        raise InputError("the path is empty; give a file's name")
    try:
        yield
    except BrokenPipeError:
        raise  # The reader has seen enough, and click leaves quietly.
    except OSError as error:
        raise InputError(f"{place}: cannot write there: {error.strerror}") from None


def is_device(path: Path) -> bool:
    """Pipes and the likes of /dev/stdout are written to, never replaced."""
    is_in_dev = path.parts[:2] == ("/", "dev") and "shm" not in path.parts
    return is_in_dev or path == Path(os.devnull) or path.is_fifo()
