"""The shape of a reply: its JSON schema, and the parser that holds a raw reply to it."""

import json
from dataclasses import dataclass
from typing import Any

MAX_CHARACTERS = 1000
# A full stop is followed by a space only after an initial or a short title, as in "U.S. " or "Dr. ".
ONE_SENTENCE = r"^([^.!?]|[.!?][^ ]|[A-Z][a-z]?\. )+[.!?]?$"

Answer = dict[str, Any]


class BadReply(Exception):
    """The argument is one word for the kind of fault, which audits count."""


@dataclass(frozen=True)
class Text:
    sentence: bool = False

    def schema(self, *, tight: bool) -> dict[str, Any]:
        return {"type": "string"} | ({"pattern": ONE_SENTENCE} if tight and self.sentence else {})

    def parse(self, value: object) -> str:
        if not isinstance(value, str) or len(value) > MAX_CHARACTERS:
            raise BadReply("malformed")
        if not any(character.isalnum() for character in value):
            raise BadReply("empty")
        return " ".join(value.encode(errors="replace").decode().split())


@dataclass(frozen=True)
class Choice:
    options: tuple[str, ...]

    def schema(self, *, tight: bool) -> dict[str, Any]:
        return {"type": "string", "enum": list(self.options)}

    def parse(self, value: object) -> str:
        for option in self.options:
            if isinstance(value, str) and value.strip().casefold() == option.casefold():
                return option
        raise BadReply("malformed")


@dataclass(frozen=True)
class Terms:
    """Distinct terms in lower case, so that users share them."""

    least: int
    most: int

    def schema(self, *, tight: bool) -> dict[str, Any]:
        return {"type": "array", "items": {"type": "string"}, "minItems": self.least, "maxItems": self.most}

    def parse(self, value: object) -> list[str]:
        if not isinstance(value, list):
            raise BadReply("malformed")
        terms = list(dict.fromkeys(Text().parse(term).casefold() for term in value if term != ""))
        if len(terms) < self.least:
            raise BadReply("empty")
        return terms[: self.most]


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


def find_object(text: str) -> object:
    """The first JSON object. Servers that ignore the schema wrap it in prose, fences or reasoning."""
    text = text.rpartition("</think>")[2]
    if not text.strip():
        raise BadReply("empty")
    try:
        return json.JSONDecoder(strict=False).raw_decode(text, text.index("{"))[0]
    except (ValueError, RecursionError):
        raise BadReply("malformed") from None
