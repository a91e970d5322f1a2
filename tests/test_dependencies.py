"""What we import is declared, and what we declare is imported."""

import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import grimp

ROOT = Path(__file__).parents[1]
FOR_USERS = {"pytest-asyncio"}
"""It runs users' async tests of ``selfrec_client``."""
BY_NAME = {"httpx2"}
"""The transport imports whichever HTTP library an SDK uses."""
NOT_INSTALLED = {"azure": ["azure-identity"]}
ONLY_IF_THE_USER_HAS_IT = {"pytest-html"}


def plain(name):
    return re.match(r"[\w.-]+", name)[0].lower().replace("_", "-")


def imported():
    """For each outside module that the source imports, the packages that may provide it."""
    graph = grimp.build_graph("pytest_selfrec", include_external_packages=True, cache_dir=None)
    modules = {name.partition(".")[0] for name in graph.modules}
    packages = NOT_INSTALLED | packages_distributions()
    outside = modules - sys.stdlib_module_names - {"pytest_selfrec"}
    return {module: set(map(plain, packages[module])) for module in outside}


def test_the_declared_packages_are_those_that_the_source_imports():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = [names for extra, names in project["optional-dependencies"].items() if extra != "dev"]
    declared = {plain(name) for names in (project["dependencies"], *extras) for name in names}
    providers = imported()
    allowed = declared | ONLY_IF_THE_USER_HAS_IT
    assert [module for module, packages in providers.items() if not packages & allowed] == []
    assert declared - set().union(*providers.values()) == FOR_USERS | BY_NAME
