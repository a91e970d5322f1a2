"""``selfrec batches``: list or cancel the batches that a store has yet to collect."""

from __future__ import annotations

import argparse
import asyncio
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from pytest_selfrec.cli.running import add_store_argument
from pytest_selfrec.core.errors import InputError, NoReply, suggest
from pytest_selfrec.core.extensions import extensions
from pytest_selfrec.core.models import Model
from pytest_selfrec.core.project import load_env, project_of
from pytest_selfrec.core.text import in_columns, one_line, plural
from pytest_selfrec.engine.batch_job import BatchJob
from pytest_selfrec.engine.batch_records import Entry, Ledger
from pytest_selfrec.engine.dispatcher import provider_for
from pytest_selfrec.engine.limits import KeyLocks
from pytest_selfrec.engine.store import FILE_NAME, Store
from pytest_selfrec.providers.base import BatchApi


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        choices=("list", "cancel", "forget"),
        default="list",
        help="cancel stops a batch and keeps what it has answered; "
        "forget gives up on one, so that the next run pays for its requests again",
    )
    parser.add_argument("ids", nargs="*", metavar="ID", help="batches as listed, or all")
    add_store_argument(parser)


def run(args: argparse.Namespace) -> int:
    folder = args.store
    if not (folder / FILE_NAME).is_file():
        raise InputError(f"{folder} holds no store. Name the run's store with --store.")
    with closing(Store(folder, writable=args.action != "list")) as store:
        ledger = Ledger(store)
        entries = {_id(ledger, entry): entry for entry in ledger.open_entries()}
        if not entries and args.ids in ([], ["all"]):
            print("No batch is open.")
            return 0
        if args.action == "list":
            _list(ledger, _chosen(entries, args.ids or ["all"]))
            return 0
        chosen = _chosen(entries, args.ids)
        if args.action == "forget":
            return _forget(ledger, chosen, folder)
        load_env(project_of(Path.cwd()))
        with closing(KeyLocks(folder)) as locks:
            return max(asyncio.run(_cancel(ledger, locks, entry)) for entry in chosen)


def _id(ledger: Ledger, entry: Entry) -> str:
    return ledger.id_of(entry) or entry.label


def _chosen(entries: dict[str, Entry], ids: list[str]) -> list[Entry]:
    if not ids:
        raise InputError("name the batches, or say 'all'. 'selfrec batches' lists them.")
    for name in ids:
        if name != "all" and name not in entries:
            raise InputError(f"no open batch is called {name!r}. {suggest(name, entries)}".strip())
    return [entry for name, entry in entries.items() if name in ids or "all" in ids]


def _list(ledger: Ledger, entries: list[Entry]) -> None:
    table = [("id", "model", "provider", "requests", "worst case", "submitted (UTC)", "state")]
    for entry in entries:
        worst = sum(ledger.rows_of(entry).values())
        state = "submitted" if ledger.id_of(entry) else "unconfirmed"
        table.append(
            (
                one_line(_id(ledger, entry)),
                one_line(entry.name),
                one_line(entry.provider),
                f"{entry.size:,}",
                f"${worst:,.2f}" if worst else "-",
                f"{datetime.fromtimestamp(entry.created, UTC):%Y-%m-%d %H:%M}",
                "cancel requested" if ledger.is_cancelled(entry) else state,
            )
        )
    print(*in_columns(table), sep="\n")
    print("\nRun the sweep again to collect them, or: selfrec batches cancel ID")


def _forget(ledger: Ledger, entries: list[Entry], folder: Path) -> int:
    with closing(KeyLocks(folder)) as locks:
        if not all(locks.take(entry.token) for entry in entries):
            raise InputError("a run is waiting for that batch. Stop the run first.")
        for entry in entries:
            ledger.close(entry)
    print(f"Forgot {plural(len(entries), 'batch', 'batches')}. The next run asks again.")
    return 0


async def _cancel(ledger: Ledger, locks: KeyLocks, entry: Entry) -> int:
    name = _id(ledger, entry)
    if entry.provider not in extensions("provider"):
        print(one_line(f"{name}: {entry.provider} is not installed. Cancel it at the provider."))
        return 1
    model = Model(
        name=entry.name,
        provider=entry.provider,
        model=entry.model,
        base_urls=(entry.url,) if entry.url else (),
        api_key_env=entry.key_variable,
        retries=2,
    )
    provider = provider_for(model)
    api = provider.batches()
    assert api is not None
    try:
        said = await _ask_to_stop(api, ledger, locks, BatchJob(api, model, ledger, entry))
    except NoReply as error:
        print(one_line(f"{name}: not cancelled: {error}", 600))
        return 1
    finally:
        await provider.close()
    print(one_line(f"{name}: {said}"))
    return 0


async def _ask_to_stop(api: BatchApi, ledger: Ledger, locks: KeyLocks, job: BatchJob) -> str:
    is_in_a_run = not locks.take(job.entry.token)
    candidates = await job.locate()
    if not candidates and is_in_a_run:
        raise NoReply("a run is still submitting it. Stop that run, or try again in a minute.")
    if not candidates:
        return "it never reached the provider."
    batch_id = ledger.id_of(job.entry)
    if batch_id is None:
        raise NoReply(
            f"its id was lost, and {' or '.join(candidates)} may be someone else's batch. "
            "Cancel it in the provider's console."
        )
    if await job.persist(lambda: api.has_ended(batch_id)):
        return "it has ended already. The next run collects it."
    # A waiting run that saw the batch end before this was noted would submit it again.
    ledger.set_cancelled(job.entry)
    await job.persist(lambda: api.cancel(batch_id))
    return "cancelled. The next run collects what it had answered."
