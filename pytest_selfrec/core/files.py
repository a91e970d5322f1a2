"""Reading text files in the ways that people save them, and writing files whole or not at all."""

from __future__ import annotations

import codecs
import difflib
import gzip
import io
import os
import re
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TextIO, cast

from pytest_selfrec.core.errors import InputError
from pytest_selfrec.core.limits import MAX_FILE_BYTES

_CHUNK = 1 << 20
_RESAVE = "Save the file as UTF-8."
# UTF-32 comes first, because its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "a spreadsheet or a zip archive. Unpack it, or save the sheet as CSV UTF-8",
    b"\xd0\xcf\x11\xe0": "an Excel or Word file. Save it as CSV UTF-8 or as plain text",
    b"%PDF-": "a PDF. Give the text file that it was made from",
    b"{\\rtf": "rich text. Save it as plain text",
    b"PAR1\x15": "a Parquet file. End a dataset's name in .parquet; save anything else as text",
    b"SQLite format 3\x00": "a database. Give a text file",
    b"version https://git-lfs": "a Git LFS pointer. Fetch the real file with `git lfs pull`",
}
# Bytes that Windows-1252 would misread.
_NOT_WESTERN = re.compile(
    rb"""
    [\x81\x8d\x8f\x90\x9d]                                 # unassigned there
    | [\xc2-\xc5][\x80-\xbf] | \xe2[\x80-\x9e][\x80-\xbf]  # UTF-8's accents and punctuation
    | \xf0\x9f | (?:[\xce-\xe9][\x80-\xbf]{1,2}){3}        # UTF-8's emoji and other scripts
    | [\xc0-\xff]{5} | (?:[\x82\x83][\x9f-\xf1]){2}        # words in another code page
    | (?<=[a-z])[\x88\x8a\x8e\x9f\xd2\xd3\xd5]             # Mac Roman's accents and quotes
    """,
    re.VERBOSE,
)


def read_text(path: Path, *, max_bytes: int = MAX_FILE_BYTES) -> str:
    """The file's text, whatever its encoding, with ``\\n`` for every line end."""
    with open_text(path, max_bytes=max_bytes) as stream:
        return stream.read()


def open_text(path: Path, *, max_bytes: int = MAX_FILE_BYTES) -> TextIO:
    """``read_text`` as a stream. All of the file is checked first, so reading it cannot fail."""
    check_file(path, max_bytes=max_bytes)
    try:
        encoding = _encoding(path, max_bytes)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(
            f"{path}: the gzip file is damaged or cut short. Copy or download it again."
        ) from None
    return io.TextIOWrapper(_open_bytes(path), encoding=encoding)


def check_file(path: Path, *, max_bytes: int = MAX_FILE_BYTES) -> None:
    """Raise ``InputError`` unless ``path`` is an ordinary, readable file within the limit."""
    try:
        status = path.stat()
        if stat.S_ISREG(status.st_mode):
            path.open("rb").close()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise InputError(f"{path}: there is no such file. {_nearest(path)}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path and its rights.") from None
    if stat.S_ISDIR(status.st_mode):
        raise InputError(f"{path}: this is a folder. Name a file in it.")
    if not stat.S_ISREG(status.st_mode):
        raise InputError(f"{path}: this is a pipe or a device. Save its content to a file.")
    if status.st_size > max_bytes:
        raise _too_large(path, max_bytes)


def check_folder(out: Path) -> None:
    """Raise ``InputError`` if a file stands where a command is to write a folder."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: this is a file. Give --out a folder.")


@contextmanager
def write_atomically(path: Path) -> Iterator[TextIO]:
    """Write UTF-8 text that takes the place of ``path`` only if the block ends without an error.

    Missing folders are made. Line ends are written as given, and ``.buffer`` takes bytes.
    """
    if path.is_dir():
        raise InputError(f"{path}: this is a folder. Name a file to write.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: this is a pipe or a device. Name a file to write.")
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.tmp")
    try:
        with draft.open("x", encoding="utf-8", errors="backslashreplace", newline="") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            draft.chmod(stat.S_IMODE(target.stat().st_mode))
        draft.replace(target)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def _nearest(path: Path) -> str:
    """Suggest an existing path, mending the first part of ``path`` that is not there."""
    if "\\" in str(path) and os.path.exists(str(path).replace("\\", "/")):
        return "Write / between its folders, not \\."
    missing = path
    while not os.path.isdir(missing.parent) and missing.parent != missing:
        missing = missing.parent
    try:
        names = {name.casefold(): name for name in sorted(os.listdir(missing.parent))}
    except OSError:
        names = {}
    close = difflib.get_close_matches(missing.name.casefold(), names, n=1)
    if not close or names[close[0]] == missing.name:
        return "Check the path."
    return f"Did you mean {str(missing.with_name(names[close[0]]) / path.relative_to(missing))!r}?"


def _too_large(path: Path, max_bytes: int) -> InputError:
    return InputError(
        f"{path}: the content is over the limit of {max_bytes / 1e6:,.0f} MB. Split the file."
    )


def _open_bytes(path: Path) -> IO[bytes]:
    with path.open("rb") as stream:
        packed = stream.read(2) == b"\x1f\x8b"
    return cast("IO[bytes]", gzip.open(path)) if packed else path.open("rb")


def _chunks(path: Path, max_bytes: int) -> Iterator[bytes]:
    with _open_bytes(path) as stream:
        while chunk := stream.read(_CHUNK):
            if stream.tell() > max_bytes:
                raise _too_large(path, max_bytes)
            yield chunk


def _encoding(path: Path, max_bytes: int) -> str:
    with _open_bytes(path) as stream:
        head = stream.read(4096)
    for magic, kind in _NOT_TEXT.items():
        if head.startswith(magic):
            raise InputError(f"{path}: this is {kind}.")
    declared = next((name for mark, name in _MARKS if head.startswith(mark)), None) or _wide(head)
    line = _first_undecodable_line(path, declared or "utf-8", max_bytes)
    if line is None:
        return declared or "utf-8"
    if declared:
        name = declared.removesuffix("-sig").upper()
        raise InputError(f"{path}, line {line}: this is not valid {name}. {_RESAVE}")
    for chunk in _chunks(path, max_bytes):
        if b"\0" in chunk:
            raise _binary(path)
        if not chunk.isascii() and _NOT_WESTERN.search(chunk):
            raise InputError(
                f"{path}, line {line}: this is not UTF-8, and the file is not Windows-1252 either: "
                f"it has another encoding, or mixes two. {_RESAVE}"
            )
    return "cp1252"


def _wide(head: bytes) -> str | None:
    """Tell UTF-16 and UTF-32 that lack a mark, by where the zero bytes of ASCII fall."""
    zeros = "".join("x" if byte else "0" for byte in head[:4])
    layouts = {"x000": "utf-32-le", "000x": "utf-32-be", "x0x0": "utf-16-le", "0x0x": "utf-16-be"}
    return layouts.get(zeros)


def _first_undecodable_line(path: Path, encoding: str, max_bytes: int) -> int | None:
    decoder = codecs.getincrementaldecoder(encoding)()
    line = 1
    try:
        for chunk in _chunks(path, max_bytes):
            text = decoder.decode(chunk)
            if "\0" in text:
                raise _binary(path)
            line += text.count("\n")
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        return line + error.object.count(b"\n", 0, error.start)
    return None


def _binary(path: Path) -> InputError:
    return InputError(f"{path}: this is not text, as it holds zero bytes. Save it as UTF-8 text.")
