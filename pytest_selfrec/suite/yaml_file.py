"""YAML as people type it: read with the line of each key, and written for them to edit.

PyYAML builds the tree. Scalars such as ``no`` and ``007`` stay text, a repeated key is refused,
and deep nesting or aliases stop at a limit before they have cost anything.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from pytest_selfrec.core.errors import InputError
from pytest_selfrec.core.files import MAX_YAML_ALIASED, MAX_YAML_BYTES, MAX_YAML_DEPTH, text_file
from pytest_selfrec.core.text import one_line, trim

_TOO_DEEP = f"the nesting is over the limit of {MAX_YAML_DEPTH} levels. Flatten it."
_QUOTE_IT = "Put the whole value in straight single quotes."
_STANDARD_TAG = re.compile(r"!|tag:yaml\.org,2002:(str|int|float|bool|null|seq|map)")
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_CORE_TYPES: tuple[tuple[str, Callable[[str], object]], ...] = (
    (r"true|True|TRUE|false|False|FALSE", lambda text: text.lower() == "true"),
    (r"[-+]?[0-9]{1,400}", int),
    (r"0o[0-7]+|0x[0-9a-fA-F]+", lambda text: int(text, 0)),
    (r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?", float),
    (r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)", lambda text: float(text.replace(".", ""))),
)
_ODD_SPACE = re.compile("[\u00a0\u2002-\u200a\u202f\u3000]")
# The parts of a line where a space is syntax: up to the value, then all of a [list] or {mapping}.
_SYNTAX = re.compile(r"^(?:[^\S\n]|-)*(?:[\w.\"'/<-]+[^\S\n]*:[^\S\n]*)?(?:[\[{].*)?|\s#", re.M)
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
_CURLY = {"“": "”“", "”": "”", "„": "“”", "‘": "’‘", "’": "’"}
# After several words, this is more likely the rest of a prompt than a comment on it.
_NOT_A_COMMENT = re.compile(r"\s+#(\d|.*\{\{)")
_QUOTED = re.compile(r"""(?<=[\s\[{,])(?:"[^"]*"|'[^']*')(?=\s*(?:[,\]}#]|$))""")
_HINTS = (
    (r"^ *\t|^ *-\t", "Indent with spaces: YAML forbids tabs there."),
    (r"^(<{7}|={7}|>{7})", "Resolve the merge conflict."),
    (r"^```", "Delete the ``` lines."),
    (r"^\s*[–—•]", "Begin each item of a list with a plain hyphen."),
    (r"[“”‘]", "Replace the curly quotes with straight ones."),
    (r"^[\s-]*[\w.-]+:[^\s:/]", "Put a space after the colon."),
    (r"^\s*[\w.-]+\s*=", "Write `key: value`, not `key = value`."),
    (r"\bset: ", "Write set:NAME without a space."),
    (r"\{\{|^[^\[{]*: .*:( |$)|: [@`%*]|: [\"'].*[\"'].", _QUOTE_IT),
)


class Document:
    """The content of a YAML file."""

    def __init__(self, path: Path, root: Node, notes: tuple[str, ...]) -> None:
        self.path = path
        self.notes = notes
        self._root = root

    @cached_property
    def data(self) -> Any:
        """Dicts, lists and text. Only an unquoted blank, ``~`` or ``null`` is ``None``."""
        return _convert(self._root, str)

    def place(self, keys: Sequence[str | int]) -> str:
        """``FILE, line N``, for the deepest of these keys that exists."""
        return f"{self.path}, line {self._descend(keys)[1]}"

    def typed(self, keys: Sequence[str | int]) -> Any:
        """What lies under these keys, with YAML 1.2's numbers and booleans; else ``None``."""
        node, _ = self._descend(keys)
        return _convert(node, _core_type) if node else None

    def as_written(self) -> Any:
        """As ``data``, in a form that ``dump_yaml`` writes back with the same meaning."""
        return _convert(
            self._root, lambda text: text if _core_type(text) is text else _Unquoted(text)
        )

    def _descend(self, keys: Sequence[str | int]) -> tuple[Node | None, int]:
        """The node under these keys, and the line of the deepest that exists."""
        node, line = self._root, _line(self._root)
        for key in keys:
            if isinstance(node, MappingNode) and str(key) in (pairs := _pairs(node)):
                name, node = pairs[str(key)]
            elif isinstance(node, SequenceNode) and key in range(len(node.value)):
                name = node = node.value[key]
            else:
                return None, line
            line = _line(name)
        return node, line


def load_yaml(path: Path) -> Document:
    """Read a file that holds one YAML document. An empty file's ``data`` is ``None``."""
    file = text_file(path, max_bytes=MAX_YAML_BYTES)
    text = file.read()
    if control := _CONTROL.search(text):
        line = text.count("\n", 0, control.start()) + 1
        raise InputError(f"{path}, line {line}: delete the control character {control[0]!r}.")
    if _ODD_SPACE.search(text):
        text = _SYNTAX.sub(lambda found: _ODD_SPACE.sub(" ", found[0]), text)
    try:
        return Document(path, _Loader(path, text).root(), file.notes)
    except yaml.MarkedYAMLError as error:
        line, message = _explain(error, text.split("\n"))
        raise InputError(f"{path}, line {line}: {message}") from None


def dump_yaml(data: object) -> str:
    """YAML for people to edit: keys in order, short lists on one line, long text as blocks."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


class OneLine(dict[str, Any]):
    """A mapping that ``dump_yaml`` writes between braces, as people write a gate."""


class _Unquoted(str):
    """A number or a boolean as it was typed: ``007`` may be a name, and ``0.50`` a number."""

    __slots__ = ()


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = None if text.isascii() else "'"
        if "\n" in text:
            style = "|"
        if not text.replace("\n", "").isprintable():
            self.allow_unicode, style = False, '"'  # Escaped, it cannot be taken for syntax.
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def represent_unquoted(self, text: _Unquoted) -> yaml.ScalarNode:
        tag = self.resolve(ScalarNode, text, (True, False))
        return self.represent_scalar(tag, str(text))

    def represent_line(self, keys: OneLine) -> yaml.MappingNode:
        return self.represent_mapping("tag:yaml.org,2002:map", keys, flow_style=True)

    def represent_items(self, items: list[object]) -> yaml.SequenceNode:
        flat = not any(isinstance(item, dict | list) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=flat)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(_Unquoted, _Dumper.represent_unquoted)
_Dumper.add_representer(OneLine, _Dumper.represent_line)
_Dumper.add_representer(list, _Dumper.represent_items)


class _Loader(yaml.composer.Composer, yaml.resolver.BaseResolver):
    """PyYAML's composer, with our limits and our checks for typing mistakes.

    libyaml only parses, since its own composer recurses without a limit.
    """

    def __init__(self, path: Path, text: str) -> None:
        yaml.composer.Composer.__init__(self)
        yaml.resolver.BaseResolver.__init__(self)
        parser: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(text)
        self.check_event, self.get_event = parser.check_event, parser.get_event
        self.peek_event = parser.peek_event
        self._path = path
        self._lines = re.split("[\n\x85\u2028\u2029]", text)
        self._depth = self._aliased = 0
        self._extents: dict[Node, tuple[int, int]] = {}
        """The size and the height of each complete node."""

    def root(self) -> Node:
        root = None
        while self.check_node():
            start, node = self.peek_event(), self.compose_document()
            if node and (node.value != "" or not _is_plain(node)):
                if root:
                    message = "a second document begins here. Delete the ---, or use two files."
                    raise self._error(start, message)
                root = node
        return root or ScalarNode("", "", yaml.Mark("", 0, 0, 0, None, 0))

    def compose_node(self, parent: Node | None, index: Any) -> Node:
        event = self.peek_event()
        if isinstance(event, yaml.AliasEvent):
            self._check_alias(event)
            return self.anchors[self.get_event().anchor]
        if event.tag and not _STANDARD_TAG.fullmatch(event.tag):
            tag = event.tag.replace("tag:yaml.org,2002:", "!!")
            message = f"the tag {tag} is not supported. Delete it, or quote the text."
            raise self._error(event, message)
        if self._depth >= MAX_YAML_DEPTH and not isinstance(event, yaml.ScalarEvent):
            raise self._error(event, _TOO_DEEP)
        self.anchors.pop(event.anchor, None)  # YAML lets a name be used again. PyYAML does not.
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        assert node is not None
        if isinstance(node, ScalarNode):
            self._mend(node, event.tag or "")
            self._extents[node] = 1 + len(node.value) // 100, 0
            return node
        children = node.value if isinstance(node, SequenceNode) else chain(*node.value)
        sizes, heights = zip((0, 0), *map(self._extents.__getitem__, children), strict=True)
        self._extents[node] = 1 + sum(sizes), 1 + max(heights)
        if isinstance(node, MappingNode):
            self._check_keys(node)
        return node

    def _error(self, at: Any, message: str) -> InputError:
        return InputError(f"{self._path}, line {_line(at)}: {message}")

    def _check_alias(self, event: Any) -> None:
        name = event.anchor
        if self.anchors.get(name) not in self._extents:
            message = f"*{name} names no complete &{name} above it. If it is text, quote it."
            raise self._error(event, message)
        size, height = self._extents[self.anchors[name]]
        self._aliased += size
        if self._depth + height > MAX_YAML_DEPTH:
            raise self._error(event, _TOO_DEEP)
        if self._aliased > MAX_YAML_ALIASED:
            limit = f"{MAX_YAML_ALIASED:,} values"
            raise self._error(event, f"the aliases expand past the limit of {limit}. Use fewer.")

    def _mend(self, node: Any, tag: str) -> None:
        """Read a word processor's quotes as quotes, and refuse a text that ``#`` has cut."""
        if tag.endswith(("str", "!")):
            node.style = "'"
        if not _is_plain(node):
            return
        end = node.end_mark
        if " " in node.value and _NOT_A_COMMENT.match(self._lines[end.line], end.column):
            message = f"the # would cut this text short. {_QUOTE_IT}"
            raise InputError(f"{self._path}, line {end.line + 1}: {message}")
        text = node.value = node.value.strip("\ufeff\u200b\u2060").strip()
        if closers := _CURLY.get(text[:1]):
            closes = [at for at, char in enumerate(text) if at and char in closers]
            if not closes or "\\" in text:
                raise self._error(node, "replace the curly quotes with straight ones.")
            if closes == [len(text) - 1]:
                node.value, node.style = text[1:-1], "'"

    def _check_keys(self, node: MappingNode) -> None:
        lines: dict[str, int] = {}
        before = 0
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                message = f"text that begins with {{ or [ is read as a structure. {_QUOTE_IT}"
                raise self._error(key, message)
            name = _name(key)
            if _is_plain(key) and name.isdigit() and value.value == "" and _line(key) == before:
                message = f"the comma before {name} splits a number. Write it as 0.5 or as 1000."
                raise self._error(key, message)
            if name == "<<" and _is_plain(key):
                if not all(isinstance(source, MappingNode) for source in _merged(value)):
                    raise self._error(key, "<< takes a mapping, such as `<<: *defaults`.")
            elif name in lines:
                message = f"the key {one_line(name, 60)!r} is also on line {lines[name]}. Keep one."
                raise self._error(key, message)
            lines[name], before = _line(key), _line(value)


def _line(at: Any) -> int:
    return int(at.start_mark.line) + 1


def _is_plain(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.style


def _name(key: Node) -> str:
    return trim(key.value) if _is_plain(key) else str(key.value)


def _merged(value: Node) -> list[Node]:
    return value.value if isinstance(value, SequenceNode) else [value]


def _pairs(node: Node) -> dict[str, tuple[Node, Node]]:
    """A mapping's keys and values by name. Its own win over merged ones, and those in order."""
    own, merged = {}, dict[str, tuple[Node, Node]]()
    for key, value in node.value:
        if key.value == "<<" and _is_plain(key):
            for source in _merged(value):
                merged = _pairs(source) | merged
        else:
            own[_name(key)] = key, value
    return merged | own


def _convert(node: Node, scalar: Callable[[str], object]) -> Any:
    if isinstance(node, MappingNode):
        return {name: _convert(value, scalar) for name, (_, value) in _pairs(node).items()}
    if isinstance(node, SequenceNode):
        return [_convert(child, scalar) for child in node.value]
    if not _is_plain(node):
        return node.value
    return None if node.value in _NULLS else scalar(node.value)


def _core_type(text: str) -> object:
    return next((make(text) for form, make in _CORE_TYPES if re.fullmatch(form, text)), text)


def _explain(error: yaml.MarkedYAMLError, lines: Sequence[str]) -> tuple[int, str]:
    """The line to change, from 1, and how. The parser often stops after the mistake."""
    at = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    problem = error.problem or ""
    if "nesting depth" in problem:  # libyaml looks ahead, and meets its own limit before ours.
        return at + 1, _TOO_DEEP
    said = f"this is not valid YAML ({problem})."
    if "escape" in problem or "hex" in problem:
        return at + 1, f"{said} Write / in a path, or use single quotes, in which \\ is plain."
    before = max(at - 1, 0)
    began = min(error.context_mark.line, at) if error.context_mark else before
    opened = any(word in (error.context or "") for word in ("flow", "quoted", "simple key"))
    for pattern, hint in _HINTS:
        for index in (began, at) if opened else (at, before):
            if re.search(pattern, _QUOTED.sub("x", lines[index][:500])):
                return index + 1, f"{said} {hint}"
    if opened:
        return began + 1, f"{said} Check the colon, commas, brackets and quotes that begin here."
    return at + 1, f"{said} Check the indentation of this line and the one above it."
