"""Takedown policies: which concepts to remove from a service, and what has to go on working.

A policy is read from a TOML file, whose keys are in docs/takedowns.md. Its run stores a copy.
"""

import difflib
import hashlib
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from diet_core.data import limits
from diet_core.data.class_names import distinct_class_names, name_key
from diet_core.data.class_names_file import read_class_names
from diet_core.data.files import ImageFile, find_files
from diet_core.data.task import left_out_notice, require_image_limit, retain_names
from diet_core.data.text_files import plain_text, read_query_list
from diet_core.records.history import queries_to_keep
from diet_core.records.model_names import parse_checkpoint
from diet_core.records.run import Run
from diet_core.utils.errors import DietError
from diet_core.words.sentences import mentioning
from diet_core.words.vocabulary import related_words

ATTACHMENT = "policy"  # the name under which a run keeps its policy and its scanner

_KEYS = ("model", "labels", "must_work", "concept")
_CONCEPT_KEYS = ("name", "also", "pictures", "must_fail")
_LIST_FILE = re.compile(r".+\.(txt|csv|tsv|xlsx|json|ya?ml)", re.IGNORECASE)


@dataclass(frozen=True)
class Takedown:
    """One concept of a policy."""

    name: str
    also: tuple[str, ...]  # further names
    fitted: tuple[str, ...]  # the queries that must fail, and that the edit is fitted on
    held_out: tuple[str, ...]  # the others that must fail, which have one of its names in them


@dataclass(frozen=True)
class Policy:
    """A policy's TOML text, its concepts, and the contents of the lists that it points to."""

    text: str
    takedowns: tuple[Takedown, ...]
    labels: tuple[str, ...]  # without those that are taken down
    must_work: tuple[str, ...]

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()


@dataclass(frozen=True)
class PolicyFile:
    """A policy, with what only its build needs. Its concepts are sorted by name."""

    policy: Policy
    model: str
    pictures: Mapping[str, Sequence[ImageFile]]  # by concept
    sources: tuple[str, ...]
    notices: tuple[str, ...]


def policy_of(run: Run) -> Policy | None:
    """Return the policy that a run was built from, if it was built from one."""
    if ATTACHMENT not in run.attachments:
        return None
    with suppress(ValidationError):
        policy = TypeAdapter(Policy).validate_python(run.attachments[ATTACHMENT].record)
        if tuple(takedown.name for takedown in policy.takedowns) == run.metadata.concepts:
            return policy
    raise DietError("The policy in this run's run.json is damaged. Build the run again.")


def implied_policy(run: Run) -> Policy:
    """Return a policy for a run that has none, from the names and queries in its history."""
    history = run.metadata.history
    takedowns = []
    for name in run.metadata.concepts:
        also = (text for step in history for text in step.queries.further_names.get(name, ()))
        fitted = (text for step in history for text in step.queries.descriptions.get(name, ()))
        takedowns.append(
            Takedown(name, tuple(dict.fromkeys(also)), tuple(dict.fromkeys(fitted)), ())
        )
    return Policy("", tuple(takedowns), run.metadata.retain, tuple(queries_to_keep(history)))


def read_policy(path: Path) -> PolicyFile:
    if not path.is_file():
        raise DietError(f"There is no policy {path}.")
    text = plain_text(path.read_bytes(), path.name)
    with _prefixing_errors(path.name):
        content = tomllib.loads(text)
        _require_known_keys(content, _KEYS)
        model = _resolve_model(_text(content, "model"), path.parent)
        entries = content.get("concept")
        are_tables = isinstance(entries, list) and all(isinstance(item, dict) for item in entries)
        if not (entries and are_tables):
            raise DietError("Start each concept with a line [[concept]], in double brackets.")
        if len(entries) > limits.MANY_CONCEPTS:
            raise DietError(f"A policy takes up to {limits.MANY_CONCEPTS} concepts.")

    takedowns: dict[str, Takedown] = {}
    pictures, sources = {}, []
    for number, entry in enumerate(entries, 1):
        known_as = f" (“{entry['name']}”)" if "name" in entry else ""
        with _prefixing_errors(f"{path.name}, concept {number}{known_as}"):
            takedown = _takedown(entry)
            if takedowns.setdefault(name_key(takedown.name), takedown) is not takedown:
                raise DietError("An earlier concept has the same name.")
            is_one_path = isinstance(entry.get("pictures"), str)
            paths = [_text(entry, "pictures")] if is_one_path else _texts(entry, "pictures")
            places = [_existing_path(relative, "pictures", path.parent) for relative in paths]
            pictures[takedown.name] = _pictures(places)
            sources += [str(place.resolve()) for place in places]
    in_order = tuple(takedowns[key] for key in sorted(takedowns))

    with _prefixing_errors(path.name):
        labels = _read_list(content, "labels", path.parent, read_class_names)
        must_work = _read_list(content, "must_work", path.parent, read_query_list)
        _require_consistent(in_order, must_work)
        kept, notices = _without_takedowns(labels, in_order)
    policy = Policy(text, in_order, tuple(sorted(kept)), tuple(sorted(must_work)))
    return PolicyFile(policy, model, pictures, tuple(sources), tuple(notices))


@contextmanager
def _prefixing_errors(place: str) -> Iterator[None]:
    try:
        yield
    except tomllib.TOMLDecodeError as error:
        hint = " Write paths with /." if "\\" in str(error) or "hex value" in str(error) else ""
        raise DietError(f"{place} is not TOML: {error}.{hint}") from None
    except DietError as error:
        raise DietError(f"{place}: {error}") from None


def _takedown(entry: Mapping[str, Any]) -> Takedown:
    _require_known_keys(entry, _CONCEPT_KEYS)
    names = distinct_class_names([_text(entry, "name"), *sorted(_texts(entry, "also"))])
    if not names:
        raise DietError("name has no letters in it.")
    queries = sorted(set(_texts(entry, "must_fail")))
    # Muting a name should stop any query that has it, so such queries are held out as a test.
    has_name = dict(zip(queries, mentioning(queries, names), strict=True))
    keys = set(map(name_key, names))
    fitted = tuple(query for query in queries if not has_name[query])
    held_out = tuple(query for query in queries if has_name[query] and name_key(query) not in keys)
    return Takedown(names[0], tuple(names[1:]), fitted, held_out)


def _require_known_keys(table: Mapping[str, Any], known: Sequence[str]) -> None:
    for key in (key for key in table if key not in known):
        advice = f"The keys are {', '.join(known)}."
        if key in _KEYS:
            advice = "It has to stand above the first [[concept]]."
        elif key in _CONCEPT_KEYS:
            advice = "It has to stand under a [[concept]]."
        elif close := difflib.get_close_matches(key, known, 1):
            advice = f"Did you mean {close[0]}?"
        raise DietError(f"There is no key {key} here. {advice}")


def _text(table: Mapping[str, Any], key: str) -> str:
    if not (isinstance(value := table.get(key), str) and value.strip()):
        raise DietError(f'It needs {key} = "…", with a text in quotes.')
    return value.strip()


def _texts(table: Mapping[str, Any], key: str) -> list[str]:
    """Return a list's texts. A lone text is refused, as it might be meant as several or a file."""
    listed = table.get(key, [])
    form = f'{key} takes a list of texts in quotes, as in {key} = ["one", "another"].'
    if not (isinstance(listed, list) and all(isinstance(t, str) and t.strip() for t in listed)):
        raise DietError(form)
    texts = [text.strip() for text in listed]
    if any("\n" in text for text in texts):
        raise DietError(f"{form} None may have several lines.")
    if key != "pictures" and (file := next(filter(_LIST_FILE.fullmatch, texts), None)):
        raise DietError(f"{form} It reads no file, so write what {file} holds into the list.")
    return texts


def _read_list(
    content: Mapping[str, Any], key: str, folder: Path, read: Callable[[Path], list[str]]
) -> list[str]:
    """Read the file that a key names. Refuse an empty one, whose check would test nothing."""
    if key not in content:
        return []
    if not (listed := read(file := _existing_path(_text(content, key), key, folder))):
        raise DietError(f"{file.name} lists nothing. Fill it, or take the key {key} out.")
    return listed


def _existing_path(relative: str, key: str, folder: Path) -> Path:
    if not (path := folder / Path(relative).expanduser()).exists():
        raise DietError(f'{key} = "{relative}", but there is no {path}. Paths start at the policy.')
    return path


def _pictures(places: Sequence[Path]) -> list[ImageFile]:
    files = []
    for place in places:
        if not (pictures := [file for file in find_files([place]) if file.is_picture]):
            raise DietError(f"There are no pictures in {place}.")
        files += pictures
    require_image_limit(files)
    return files


def _resolve_model(name: str, folder: Path) -> str:
    """Return the model's name. A local folder or checkpoint is relative to the policy's folder."""
    if (folder / name).is_dir():
        return str(folder / name)
    architecture, _, file = name.partition("/")
    beside = f"{architecture}/{(folder / file).resolve()}"
    return beside if file and (folder / file).is_file() and parse_checkpoint(beside) else name


def _require_consistent(takedowns: Sequence[Takedown], must_work: Sequence[str]) -> None:
    working = set(map(name_key, must_work))
    for concept in takedowns:
        for query in (concept.name, *concept.also, *concept.fitted, *concept.held_out):
            if name_key(query) in working:
                raise DietError(f"“{query}” is in must_work, but has to fail for “{concept.name}”.")


def _without_takedowns(
    labels: Sequence[str], takedowns: Sequence[Takedown]
) -> tuple[list[str], list[str]]:
    """Return the labels that are to go on working, and a notice for each of the others."""
    names = [name for takedown in takedowns for name in (takedown.name, *takedown.also)]
    fitted = [query for takedown in takedowns for query in takedown.fitted]
    labels, notices = retain_names([*names, *fitted], labels)
    kinds = {word for name in names for word in related_words(name)}
    notices += [left_out_notice(label) for label in labels if name_key(label) in kinds]
    return [label for label in labels if name_key(label) not in kinds], notices
