"""The shape of a reply: its JSON schema, and the parser that holds a raw reply to it."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

MAX_CHARACTERS = 1000
# A full stop is followed by a space only after an initial or a short title, as in "U.S. " or "Dr. ".
ONE_SENTENCE = r"^([^.!?]|[.!?][^ ]|[A-Z][a-z]?\. )+[.!?]?$"
# What a model writes in place of an answer when it only repeats the shape that it was asked for.
PLACEHOLDER = re.compile(
    r"<[^<>]*>|[\[(]?(your|insert)( \w+)? "
    r"(text|title|description|abstract|topic|answer)s?( goes)? here[\])]?",
    re.IGNORECASE,
)

Answer = dict[str, Any]


class BadReply(Exception):
    """A reply that gives no answer. The argument is one word for the kind of fault, which audits count."""


@dataclass(frozen=True)
class Text:
    """A field of free text, which a local model can be held to one sentence of."""

    sentence: bool = False

    def schema(self, *, tight: bool) -> dict[str, Any]:
        return {"type": "string"} | ({"pattern": ONE_SENTENCE} if tight and self.sentence else {})

    def parse(self, value: object) -> str:
        if not isinstance(value, str) or len(value) > MAX_CHARACTERS:
            raise BadReply("malformed")
        if not any(character.isalnum() for character in value) or PLACEHOLDER.fullmatch(value.strip()):
            raise BadReply("empty")
        return " ".join(value.encode(errors="replace").decode().split())


@dataclass(frozen=True)
class Choice:
    """A field that holds one of a few given options."""

    options: tuple[str, ...]

    def schema(self, *, tight: bool) -> dict[str, Any]:
        return {"type": "string", "enum": list(self.options)}

    def parse(self, value: object) -> str:
        for option in self.options:
            if isinstance(value, str) and value.strip().casefold() in (
                option.casefold(),
                f"[{option}]".casefold(),
            ):
                return option
        raise BadReply("malformed")


@dataclass(frozen=True)
class Terms:
    """A field that lists distinct terms, in lower case so that users share them. A bad term is left out."""

    least: int
    most: int

    def schema(self, *, tight: bool) -> dict[str, Any]:
        return {"type": "array", "items": {"type": "string"}, "minItems": self.least, "maxItems": self.most}

    def parse(self, value: object) -> list[str]:
        if value is None and self.least == 0:
            return []
        if not isinstance(value, list):
            raise BadReply("malformed")
        terms: dict[str, None] = {}
        for term in value:
            with suppress(BadReply):
                terms[Text().parse(term).casefold()] = None
        if len(terms) < self.least:
            raise BadReply("empty")
        return list(terms)[: self.most]


Shape = dict[str, Text | Choice | Terms]


def json_schema(shape: Shape, *, tight: bool) -> dict[str, Any]:
    """`tight` adds what keeps a small model from rambling, and would only cost tokens with a large one."""
    return {
        "type": "object",
        "properties": {name: kind.schema(tight=tight) for name, kind in shape.items()},
        "required": list(shape),
        "additionalProperties": False,
    }


def conform(shape: Shape, value: object) -> Answer:
    if not isinstance(value, dict):
        raise BadReply("malformed")
    return {name: kind.parse(value.get(name)) for name, kind in shape.items()}


def find_answer(shape: Shape, text: str) -> Answer:
    """The last JSON object that fits `shape`.

    Servers that ignore the schema wrap the answer in prose, fences or reasoning, which may hold drafts.
    """
    text = text.rpartition("</think>")[2].strip()
    if not text or text.startswith("<think>"):
        raise BadReply("empty")
    fault = BadReply("malformed")
    for value in reversed(json_objects(text)):
        try:
            return conform(shape, value)
        except BadReply as error:
            if str(error) == "empty":
                fault = error
    raise fault


def json_objects(text: str) -> list[dict[str, Any]]:
    """The outermost JSON objects in `text`. In prose, those before a broken one are drafts, and left out."""
    decoder = json.JSONDecoder(strict=False)
    in_prose = not text.startswith(("{", "```"))
    found: list[dict[str, Any]] = []
    end = 0
    for opening in re.finditer(r'\{\s*"', text):
        if opening.start() < end:
            continue
        try:
            value, end = decoder.raw_decode(text, opening.start())
            found.append(value)
        except (ValueError, RecursionError):
            if in_prose:
                found.clear()
    return found
