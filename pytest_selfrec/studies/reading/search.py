"""Finding the answer in a reply that is more than a label: in its words, a pattern or JSON."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from pytest_selfrec.studies.reading import wording
from pytest_selfrec.studies.reading.labels import (
    NO_OPTION,
    OUT_OF_RANGE,
    SEVERAL,
    WORD_CHARACTER,
    Labels,
    Mention,
    Outline,
    Phrase,
    fold,
)
from pytest_selfrec.studies.reading.objects import Entry, JsonObject, is_one_object, objects_in
from pytest_selfrec.studies.reading.statements import NO_CHOICE, conclusion

_WITHIN_A_WORD = re.compile(
    rf"(?<={WORD_CHARACTER})(?={WORD_CHARACTER}|-[a-z]|\+)|(?<=\d)(?=[.,]\d)|(?<=[.,])(?<=\d.)(?=\d)"
)


def find_answer(text: str, labels: Labels) -> Mention | str:
    """The answer's place in a folded reply, or the reason why there is none."""
    form = labels.form
    phrases = list(labels.phrases(text))
    if form.pattern:
        marked = list(_matches(text, form.pattern, labels, phrases))
        if any(_names_an_aspect(text, phrase, labels) for phrase in marked):
            phrases = []
    else:
        marked = [_in_object(text, found, labels) for found in objects_in(text)]
    outline = Outline(text, _overlaid(phrases, marked))
    is_bare = len(outline.text.strip(".!")) == 1
    only_marked = bool(form.pattern or form.field) and not is_bare
    answer = conclusion(outline, labels, only_marked=only_marked)
    if isinstance(answer, Mention) and answer.option != NO_OPTION:
        if labels.may_be_on_another_scale(answer.option, text):
            return answer._replace(option=OUT_OF_RANGE)
        return answer
    if isinstance(answer, str) and answer != NO_CHOICE:
        return answer
    if form.pattern:
        return "unreadable: the answer pattern has no whole match that stands alone"
    if form.field:
        return f"unreadable: no JSON object that stands alone has an answer under {form.field}"
    return NO_CHOICE


def _overlaid(phrases: list[Phrase], marked: list[Phrase]) -> list[Phrase]:
    """The marked phrases, and the others that lie outside them, in order."""
    covered = {place for phrase in marked for place in range(phrase.start, phrase.end)}
    outside = [each for each in phrases if covered.isdisjoint(range(each.start, each.end))]
    return sorted([*outside, *marked])


def _matches(
    text: str, pattern: re.Pattern[str], labels: Labels, phrases: list[Phrase]
) -> Iterator[Phrase]:
    """Each match, with its label: its first group that matched, or else the whole."""
    phrase_at = {place: each for each in phrases for place in range(each.start, each.end)}
    done = 0
    for match in _folded(pattern).finditer(text):
        group = next((n for n, value in enumerate(match.groups(), 1) if value is not None), 0)
        label = match[group].strip().rstrip(".,")
        if not label or match.start() < done:
            continue
        start = text.index(label, match.start(group))
        end = start + len(label)
        first, last = match.span()
        if text[end:last] in (".", ","):  # A group such as ([\d.]+) takes the sentence's stop.
            last = end
        option, whole = labels.option(label), phrase_at.get(end - 1)
        # The group (\d) also matches a part of 10, 7.5 or 4/5, and ([CI]) one of "Cannot".
        if any(_WITHIN_A_WORD.match(text, edge) for edge in {start, end} & {first, last}):
            option = NO_OPTION
        elif whole and (whole.start, whole.end) == (start, end):
            option = whole.mention.option
        elif whole and whole.mention.option != option:
            option = OUT_OF_RANGE
        first, last = min(first, start), max(last, end)
        if whole:
            first, last = max(min(first, whole.start), done), max(last, whole.end)
        done = last
        yield Phrase(first, last, Mention(option, start, end, marked=True))


@lru_cache(maxsize=64)
def _folded(pattern: re.Pattern[str]) -> re.Pattern[str]:
    """The pattern for a folded reply, in which a full-width bracket is a plain one."""

    def plain(match: re.Match[str]) -> str:
        character = chr(int(match["code"], 16)) if match["code"] else match["character"]
        if character is None or fold(character) in (character, ""):
            return match[0]
        return re.escape(fold(character))

    written = r"\\u(?P<code>[0-9a-fA-F]{4})|\\?(?P<character>[^\0-\x7f])|\\."
    try:
        return re.compile(re.sub(written, plain, pattern.pattern), pattern.flags)
    except re.error:  # A range of characters whose ends fold out of order.
        return pattern


def _names_an_aspect(text: str, match: Phrase, labels: Labels) -> bool:
    """Whether a match picks one thing among several, as that of "Accuracy: 8" does."""
    words = _words(text[match.start : match.mention.start])
    return bool(words) and not wording.name_of_answer(labels.form.kind).fullmatch(words)


def _words(name: str) -> str:
    """A key or a heading in lower-case words: "finalAnswer" gives "final answer"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).strip().lower()


def _in_object(text: str, found: JsonObject, labels: Labels) -> Phrase:
    """An object as one mention: of the answer on which all its answering entries agree."""
    if labels.form.field:
        entries = _under(fold(labels.form.field), found.entries)
    else:
        entries = _answering(text, found.entries, labels)
    if not entries:
        return Phrase(found.start, found.end, Mention(NO_OPTION, found.start, found.start))
    mention, *others = (_value(text, entry, labels) for entry in entries)
    if any(other.option != mention.option for other in others):
        mention = mention._replace(option=SEVERAL)
    return Phrase(found.start, found.end, mention._replace(marked=True))


def _under(field: str, entries: list[Entry]) -> list[Entry]:
    """The entries of a field, or else of one that differs from it only in letter case."""
    exact = [each for each in entries if ".".join(each.path) == field]
    return exact or [each for each in entries if ".".join(each.path).lower() == field.lower()]


def _answering(text: str, entries: list[Entry], labels: Labels) -> list[Entry]:
    """The outermost entries whose keys name the answer, the final one if there is such a key.

    Failing those, a reply that is one object answers with its only entry that holds a label.
    """
    ranks, holding = {}, []
    for entry in entries:
        keys = [_words(key) for key in entry.path]
        if any(map(wording.NOT_ASSERTED.search, keys)):
            continue
        if wording.name_of_answer(labels.form.kind).fullmatch(keys[-1]):
            ranks[entry] = (-len(keys), bool(wording.FINAL.search(keys[-1])))
        elif _value(text, entry, labels).option >= 0:
            holding.append(entry)
    if ranks:
        best = max(ranks.values())
        if any(-len(entry.path) > best[0] for entry in holding):
            return []  # The named entry may be only a part's score.
        return [entry for entry, rank in ranks.items() if rank == best]
    return holding if len(holding) == 1 and is_one_object(text) else []


def _value(text: str, entry: Entry, labels: Labels) -> Mention:
    """An entry's answer, at its place in the whole reply."""
    said = text[entry.start : entry.end]
    answer = conclusion(Outline(said, labels.phrases(said)), labels)
    if isinstance(answer, str):
        return Mention(NO_OPTION, entry.start, entry.start)
    return Mention(answer.option, entry.start + answer.start, entry.start + answer.end)
