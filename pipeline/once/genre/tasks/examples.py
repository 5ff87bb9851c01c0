"""Worked examples for the local back end. They are model-written, and the news in them is invented."""

import json
from typing import Any

Example = tuple[Any, dict[str, Any]]

SUMMARIES: dict[str, list[Example]] = {
    "news": [
        (
            {
                "category": "weather",
                "title": "Here It Comes Again",
                "abstract": "A second blizzard will bring a foot of snow to Minnesota on Friday.",
            },
            {"title": "Second blizzard to bring a foot of snow to Minnesota on Friday"},
        ),
        (
            {"category": "autos", "title": "Why This $9K Pickup Has Everyone Talking"},
            {"title": "A $9,000 pickup truck is drawing wide attention"},
        ),
        (
            {"category": "sports", "title": "Report: Otters QB out 6 weeks"},
            {"title": "Otters quarterback reportedly will miss six weeks of football"},
        ),
    ],
    "book": [
        (
            {"title": "Treasure Island"},
            {"description": "A classic adventure novel in which a boy sails with pirates after buried gold."},
        ),
        (
            {"title": "A Duke for Midwinter"},
            {"description": "A historical romance about falling for a nobleman during the winter holidays."},
        ),
    ],
}

PROFILES: dict[str, list[Example]] = {
    "news": [
        (
            [
                "Houston council approves flood wall",
                "Easy weeknight chili",
                "Dallas mayor seeks a third term",
            ],
            {"topics": ["local government", "cooking"], "regions": ["Texas"]},
        ),
        (
            [
                "Otters quarterback out six weeks",
                "Actress opens up about her divorce",
                "Ten ways to cut debt",
            ],
            {"topics": ["football", "celebrities", "money"], "regions": []},
        ),
    ],
    "book": [
        (
            ["Dracula", "The Time Machine", "Frankenstein"],
            {"topics": ["horror", "science fiction", "classics"]},
        ),
        (["A Duke for Midwinter", "Bread at Home"], {"topics": ["romance", "cooking"]}),
    ],
}

# Each history is given with its interests; the one-pass generator sees only the history.
GENERATED: dict[str, list[Example]] = {
    "news": [
        (
            {
                "interests": ["money", "cars"],
                "history": ["[finance] Ten ways to cut debt", "[autos] A cheap pickup has everyone talking"],
            },
            {
                "category": "autos",
                "title": "The most reliable used SUVs, ranked",
                "abstract": "Mechanics name five models that rarely need repairs.",
            },
        ),
        (
            {"interests": ["storms", "texas"], "history": ["[weather] Hail batters Dallas"]},
            {
                "category": "weather",
                "title": "Flood warning issued for the Gulf Coast",
                "abstract": "Forecasters expect six inches of rain by Sunday.",
            },
        ),
    ],
    "book": [
        (
            {"interests": ["horror", "classics"], "history": ["Emma", "Dracula"]},
            {
                "title": "The Turn of the Screw",
                "description": "A governess fears that ghosts haunt two children.",
            },
        ),
        (
            {"interests": ["adventure"], "history": ["Treasure Island"]},
            {"title": "Captain Blood", "description": "A wronged doctor becomes a Caribbean pirate."},
        ),
    ],
}


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def examples(task: str, noun: str) -> tuple[tuple[str, str], ...]:
    """Nouns other than news and book have none."""
    pairs = {"summarize": SUMMARIES, "profile": PROFILES}.get(task, GENERATED).get(noun, [])
    if task == "generate":
        pairs = [({"history": data["history"]}, reply) for data, reply in pairs]
    return tuple((as_json(data), as_json(reply)) for data, reply in pairs)
