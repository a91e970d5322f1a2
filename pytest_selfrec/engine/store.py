"""Every reply that was ever received, in SQLite: its key, its stored form and the schema."""

from __future__ import annotations

import json
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from pytest_selfrec.core.errors import StoreError
from pytest_selfrec.core.files import make_unversioned_folder
from pytest_selfrec.core.models import Model
from pytest_selfrec.core.requests import LayerState, Reply, Request, Token, Usage
from pytest_selfrec.core.seeds import digest


class Stored(NamedTuple):
    reply: Reply
    created: float


def model_identity(model: Model, url: str | None, pins: Mapping[str, str]) -> str:
    """A hash of all that decides a model's replies; never its alias or a path."""
    facts = {
        "provider": model.provider,
        "model": model.model,
        "endpoint": model.endpoint or _normalised(url),
        "revision": model.revision,
        "dtype": model.dtype,
        "reasoning_effort": model.reasoning_effort,
        "logprobs": model.logprobs,
        "extra": dict(model.extra) or None,
        **pins,
    }
    return digest({name: value for name, value in facts.items() if value is not None})


def request_key(identity: str, request: Request) -> str:
    settings = request.settings
    temperature = float(settings.temperature or 0)
    # Only the requests that have these say so, which keeps all other keys as they are stored.
    echo = ["echo"] if request.echo else []
    states = [request.states] if request.states else []
    return digest(
        identity,
        request.messages,
        temperature,
        settings.seed if temperature else 0,
        settings.max_tokens,
        request.thinks,
        settings.thinking_tokens,
        request.options,
        request.opening,
        request.logprobs,
        request.embed,
        request.repeat,
        *echo,
        *states,
    )


def _normalised(url: str | None) -> str | None:
    if not url:
        return None
    parts = urlsplit(url)
    default_port = {"http": ":80", "https": ":443"}.get(parts.scheme, "")
    host = parts.netloc.rpartition("@")[2].lower().removesuffix(default_port)
    return parts._replace(netloc=host, path=parts.path.rstrip("/"), fragment="").geturl()


def reply_fields(reply: Reply) -> dict[str, Any]:
    """A reply as values that JSON can hold, less those that are empty."""
    fields = {
        "reasoning": reply.reasoning,
        "finish": reply.finish,
        "tokens": reply.tokens,
        "usage": reply.usage,
        "served": reply.served,
        "embedding": reply.embedding,
        "states": reply.states,
    }
    return {"text": reply.text, **{name: value for name, value in fields.items() if value}}


def reply_from(fields: Mapping[str, Any]) -> Reply:
    return Reply(
        text=fields["text"],
        reasoning=fields.get("reasoning", ""),
        finish=fields["finish"],
        tokens=tuple(
            Token(text, logprob, tuple(map(tuple, top)))
            for text, logprob, top in fields.get("tokens", ())
        ),
        usage=Usage(*fields["usage"]) if "usage" in fields else None,
        served=fields.get("served", ""),
        embedding=tuple(fields.get("embedding", ())),
        states=tuple(LayerState(layer, tuple(rest)) for layer, rest in fields.get("states", ())),
    )


to_json = json.JSONEncoder(separators=(",", ":")).encode


STEPS: Sequence[Sequence[str]] = [
    [
        """CREATE TABLE replies (
            key TEXT NOT NULL,
            created REAL NOT NULL,
            model TEXT NOT NULL,
            reply TEXT NOT NULL,
            UNIQUE (key, created)
        )""",
        "CREATE TABLE pins (model TEXT PRIMARY KEY, pins TEXT NOT NULL)",
        "CREATE TABLE refreshes (model TEXT PRIMARY KEY, started REAL NOT NULL)",
        """CREATE TABLE batches (
            token TEXT PRIMARY KEY,
            created REAL NOT NULL,
            name TEXT NOT NULL,
            provider TEXT NOT NULL,
            model TEXT NOT NULL,
            url TEXT,
            key_variable TEXT,
            size INTEGER NOT NULL,
            batch_id TEXT,
            cancelled INTEGER NOT NULL DEFAULT 0,
            closed INTEGER NOT NULL DEFAULT 0
        )""",
        """CREATE TABLE batch_rows (
            key TEXT PRIMARY KEY,
            token TEXT NOT NULL REFERENCES batches,
            worst REAL NOT NULL
        )""",
        "CREATE INDEX batch_rows_by_token ON batch_rows (token)",
    ],
]


def version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def migrate(db: sqlite3.Connection) -> None:
    """Apply the missing steps in one transaction, which another run may be attempting too."""
    if version(db) >= len(STEPS):
        return
    db.execute("BEGIN IMMEDIATE")
    with db:
        for number in range(version(db), len(STEPS)):
            for statement in STEPS[number]:
                db.execute(statement)
            db.execute(f"PRAGMA user_version = {number + 1}")


FILE_NAME = "store.sqlite"
_BUSY_SECONDS = 60


class Store:
    """A connection to the store. Each write is committed at once, so a kill loses nothing.

    A store that is not ``writable`` creates and changes nothing; a missing one reads as empty.
    """

    def __init__(self, folder: Path, *, writable: bool) -> None:
        self.folder = folder
        self.path = folder / FILE_NAME
        self.writable = writable
        try:
            self._db = self._open_for_writing() if writable else self._open_for_reading()
        except (sqlite3.Error, OSError) as error:
            raise self._failure(error) from None

    def execute(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        try:
            return self._db.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise self._failure(error) from None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Hold off other runs' writes, and commit all or nothing. Await nothing inside."""
        self.execute("BEGIN IMMEDIATE")
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            with suppress(StoreError):
                self.execute("ROLLBACK")
            raise

    def get(self, key: str, since: float = 0.0) -> Stored | None:
        """The newest reply to a request, if it is no older than ``since``."""
        rows = self.execute(
            "SELECT reply, created FROM replies WHERE key = ? AND created >= ?"
            " ORDER BY created DESC LIMIT 1",
            (key, since),
        )
        try:
            return Stored(reply_from(json.loads(rows[0][0])), rows[0][1]) if rows else None
        except (ValueError, KeyError, TypeError):
            raise self._failure(sqlite3.DatabaseError("a stored reply is malformed")) from None

    def put(self, key: str, model_id: str, reply: Reply) -> Stored:
        stored = Stored(reply, time.time())
        row = (key, stored.created, model_id, to_json(reply_fields(reply)))
        self.execute("INSERT OR IGNORE INTO replies VALUES (?, ?, ?, ?)", row)
        return stored

    def has_replies_of(self, model_id: str) -> bool:
        return bool(self.execute("SELECT 1 FROM replies WHERE model = ? LIMIT 1", (model_id,)))

    def has_open_batches(self) -> bool:
        return bool(self.execute("SELECT 1 FROM batch_rows LIMIT 1"))

    def delete_replies_of(self, model_id: str) -> None:
        self.execute("DELETE FROM replies WHERE model = ?", (model_id,))

    def pins(self, label: str) -> dict[str, str] | None:
        """What is noted of a model, such as the revision and dtype with which it last ran."""
        rows = self.execute("SELECT pins FROM pins WHERE model = ?", (label,))
        return json.loads(rows[0][0]) if rows else None

    def set_pins(self, label: str, pins: Mapping[str, str]) -> None:
        self.execute("INSERT OR REPLACE INTO pins VALUES (?, ?)", (label, to_json(dict(pins))))

    def begin_refresh(self, identity: str) -> float:
        """The time before which a model's replies are stale. An unfinished refresh goes on."""
        if self.writable:
            self.execute("INSERT OR IGNORE INTO refreshes VALUES (?, ?)", (identity, time.time()))
        rows = self.execute("SELECT started FROM refreshes WHERE model = ?", (identity,))
        return float(rows[0][0]) if rows else time.time()

    def end_refresh(self, identity: str) -> None:
        self.execute("DELETE FROM refreshes WHERE model = ?", (identity,))

    def absorb(self, other: Store) -> int:
        """Copy in another store's replies, and return how many were new."""
        try:
            before = self._db.total_changes
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                replies = other._db.execute("SELECT key, created, model, reply FROM replies")
                self._db.executemany("INSERT OR IGNORE INTO replies VALUES (?, ?, ?, ?)", replies)
                added = self._db.total_changes - before
                pins = other.execute("SELECT model, pins FROM pins")
                self._db.executemany("INSERT OR IGNORE INTO pins VALUES (?, ?)", pins)
        except sqlite3.Error as error:
            raise self._failure(error) from None
        return added

    def close(self) -> None:
        with suppress(sqlite3.Error):
            self._db.close()

    def _open_for_writing(self) -> sqlite3.Connection:
        make_unversioned_folder(self.folder)
        db = self._connect("mode=rwc")
        _use_wal(db)
        db.execute("PRAGMA synchronous = NORMAL")
        migrate(db)
        # A store that cannot be written must be found out before anything is paid for.
        db.execute(f"PRAGMA user_version = {version(db)}")
        return db

    def _open_for_reading(self) -> sqlite3.Connection:
        memory = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        if self.path.exists():
            try:
                db = self._connect("mode=ro")
            except sqlite3.OperationalError:
                db = self._connect("immutable=1")  # No room for the index files beside it.
            if version(db) == len(STEPS):
                memory.close()
                return db
            with closing(db):
                db.backup(memory)
        migrate(memory)
        return memory

    def _connect(self, mode: str) -> sqlite3.Connection:
        db = sqlite3.connect(
            f"{self.path.absolute().as_uri()}?{mode}",
            uri=True,
            timeout=_BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            if (found := version(db)) > len(STEPS):
                raise StoreError(
                    f"The store {self.path} has schema version {found}, newer than this "
                    f"release's {len(STEPS)}. It is unchanged. Upgrade pytest-selfrec, "
                    "or choose another store with --selfrec-store."
                )
        except BaseException:
            db.close()
            raise
        return db

    def _failure(self, error: Exception) -> StoreError:
        text = str(getattr(error, "strerror", None) or error)
        if "full" in text or "space" in text or "I/O" in text:
            step = "Free some disk space and run again: all that was stored is kept."
        elif "malformed" in text or "not a database" in text:
            step = "It is corrupt, and was left as it is. Restore it, or move it aside."
        elif "locked" in text:
            step = "Another program holds it. Run again when that has ended."
        else:
            step = "Make it a writable folder, or choose another with --selfrec-store."
        return StoreError(f"The store {self.path} cannot be used: {text}. {step}")


def _use_wal(db: sqlite3.Connection) -> None:
    """SQLite does not wait for the lock here, and two runs may create one store together."""
    for attempts_left in reversed(range(100)):
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or not attempts_left:
                raise
            time.sleep(0.05)
