"""Importing a user's file, and the modules that it uses, as they now are.

A notebook's process outlives an edit, and Python keeps each module as it first read it. So a
file is forgotten, with its helpers, before it is imported for another run.
"""

from __future__ import annotations

import ast
import importlib.util
import os
import sys
import sysconfig
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from pytest_selfrec.core.watching import Reads, Watch, stamp

lock = threading.RLock()
"""Held while a user's modules are imported or forgotten, as two runs may share a process."""

_BEGAN = time.time()
_NOT_THE_USERS = (Path(__file__).parents[1], Path(sysconfig.get_path("stdlib")))
_reads: dict[Path, Reads] = {}
"""For each file that we have imported, what it has read. Files that share a module share this."""
_added_folders: list[str] = []


def helpers_of(file: Path) -> list[Path]:
    """The user's own modules that a file imports, directly or not. Nothing is run to find them."""
    found = [file]
    for source in found:
        for level, name in _imports_in(source, stamp(str(source))):
            for helper in _files_of_import(level, name, source, file.parent):
                if helper not in found and _is_the_users(helper):
                    found.append(helper)
    return found[1:]


def module_file(name: str) -> Path | None:
    """The file of a module, found without importing the packages that hold it."""
    specs = _specs_along(name, None)
    if len(specs) == len(name.split(".")) and os.path.isfile(specs[-1].origin or ""):
        return Path(str(specs[-1].origin))
    return None


def forget(file: Path, also: Iterable[Path] = ()) -> None:
    """Have the next import read a file anew, with its helpers and the files in ``also``.

    Under pytest, a helper that the tests imported stays unless it has been edited since: they may
    have set it up, and they hold its classes.
    """
    with lock:
        importlib.invalidate_caches()
        sources = [file, *helpers_of(file)]
        stale = {file, *also}
        for root in _sharing(sources):
            stale.update(filter(_is_the_users, map(Path, _reads.pop(root).stamps())))
        in_pytest = "pytest" in sys.modules and "PYTEST_VERSION" in os.environ
        for source in sources:
            if not in_pytest or source.stat().st_mtime > _BEGAN:
                stale.add(source)
        _drop(stale)


@contextmanager
def importing(file: Path, watch: Watch) -> Iterator[bool]:
    """Follow the import of a file. Gives whether ``watch`` will know all that its modules read.

    It cannot, where someone else has imported one of them.
    """
    with lock:
        sources = [file, *helpers_of(file)]
        shared = [_reads[root] for root in _sharing(sources)]
        watch.reads = _reads[file] = shared[0] if shared else watch.reads
        for other in shared[1:]:
            watch.reads.absorb(other)
        unseen = [source for source in sources if source not in watch.reads]
        foreign = set(_modules_from(unseen).values())
        for source in sources:
            if source.resolve() not in foreign:
                watch.reads.note(source)
        with watch.following():
            yield not foreign


def put_on_path(folder: Path) -> None:
    """Let a file import its neighbours, in place of their namesakes beside another suite's."""
    with lock:
        if str(folder) in sys.path and str(folder) not in _added_folders:
            return
        others = [it for it in _added_folders if it != str(folder) and it in sys.path]
        ours = _added_folders[:] = [str(folder), *others]
        sys.path[:] = [*(it for it in sys.path if it not in ours), *ours]
        names = [path.stem for path in folder.iterdir() if path.stem in sys.modules]
        _drop(file for other in others for name in names for file in _files_along(name, [other]))


def _sharing(sources: Sequence[Path]) -> list[Path]:
    """The imported files that have read any of these."""
    return [root for root, reads in _reads.items() if any(it in reads for it in sources)]


def _drop(files: Iterable[Path]) -> None:
    """Take the files' modules out of ``sys.modules``, with the modules inside any package."""
    sources = [file for file in files if file.suffix == ".py"]
    if not sources:
        return
    for source in sources:
        with suppress(OSError):  # Bytecode can miss an edit within one second.
            os.unlink(importlib.util.cache_from_source(str(source)))
    names = _modules_from(sources)
    packages = tuple(f"{name}." for name in names)
    for name in [it for it in sys.modules.copy() if it in names or it.startswith(packages)]:
        module = sys.modules.pop(name, None)
        parent, _, child = name.rpartition(".")
        if module and getattr(sys.modules.get(parent), "__dict__", {}).get(child) is module:
            delattr(sys.modules[parent], child)


def _modules_from(files: Sequence[Path]) -> dict[str, Path]:
    """The imported modules that were read from these files, by name."""
    wanted = {file.resolve() for file in files}
    endings = tuple({*map(_ending, [*files, *wanted])})
    last_names = (it.parent.name if it.stem == "__init__" else it.stem for it in [*files, *wanted])
    stems = tuple(f".{name}" for name in last_names)
    found = {}
    for name, module in sys.modules.copy().items():
        if "." in name and not name.endswith(stems):  # A package's modules have their files' names.
            continue
        path = getattr(module, "__dict__", {}).get("__file__")
        alike = isinstance(path, str) and (os.sep + path).endswith(endings)
        if alike and name != "__main__" and (real := Path(str(path)).resolve()) in wanted:
            found[name] = real
    return found


def _ending(file: Path) -> str:
    """Enough of a file's path to tell it from most of the thousands that are imported."""
    last = os.path.join(file.parent.name, file.name) if file.stem == "__init__" else file.name
    return os.sep + last


def _is_the_users(file: Path) -> bool:
    """Whether it is Python source, and no part of Python, of an installed package or of ours."""
    installed = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return file.suffix == ".py" and not (installed or any(map(file.is_relative_to, _NOT_THE_USERS)))


@lru_cache(maxsize=4096)
def _imports_in(file: Path, version: str) -> list[tuple[int, str]]:
    """Each name that the file may import, anywhere in it, after the count of its leading dots."""
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return []
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = f"{node.module}." if node.module else ""
            names += [(node.level, package + alias.name) for alias in node.names]
            if node.level:
                names.append((node.level, "__init__"))
    return names


def _files_of_import(level: int, name: str, source: Path, home: Path) -> list[Path]:
    """The files that an import in ``source`` may run, where it may look in ``home`` too."""
    if level:
        return _files_along(name, [os.path.abspath(source.joinpath(*[".."] * level))])
    beside, found = _files_along(name, [str(home)]), _files_along(name, None)
    if beside and any(found == _files_along(name, [folder]) for folder in _added_folders):
        return beside  # The other is its namesake beside another suite's file.
    return beside + found


def _files_along(name: str, folders: list[str] | None) -> list[Path]:
    origins = (spec.origin for spec in _specs_along(name, folders))
    return [Path(os.path.abspath(it)) for it in origins if it and os.path.isfile(it)]


def _specs_along(name: str, folders: list[str] | None) -> list[ModuleSpec]:
    """The modules ``a``, ``a.b`` and so on, as far as they exist in ``folders`` or Python's own."""
    specs: list[ModuleSpec] = []
    for part in name.split("."):
        spec = None
        with suppress(ImportError, ValueError):
            if folders is None:
                spec = importlib.util.find_spec(part)
            else:
                spec = PathFinder.find_spec(part, folders)
        if spec is None:
            break
        specs.append(spec)
        folders = list(spec.submodule_search_locations or ())
    return specs
