"""Which of a table's columns plays which role."""

import re
from collections.abc import Iterable, Mapping

from once.data.files.tabular import Table, plain_name
from once.errors import OnceError

ITEM = "itemid movieid bookid newsid articleid productid gameid songid trackid parentasin asin isbn item iid"
# Each role's usual names, the likeliest first.
USUAL = {
    role: names.split()
    for role, names in {
        "user": "userid user uid customerid readerid reviewerid visitorid memberid",
        "item": ITEM,
        "time": "timestamp datetime eventtime createdat unixtime unixreviewtime ts date time",
        "rating": "rating stars score overall bookrating userrating",
        "click": "click clicked isclick label",
        "impression": "impressionid requestid",
        "id": f"id {ITEM}",
        "title": "title headline name booktitle movietitle productname originaltitle",
        "category": "category genres genre categories section",
        "subcategory": "subcategory",
        "abstract": "abstract summary",
        "description": "description overview plot",
    }.items()
}
REQUIRED = ("user", "item", "id", "title")
# To read on without such a column would give a wrong result in silence.
LOOKALIKES = {
    "time": r"time|date|day$|^when$|ed(at|on)?$",
    "rating": r"rating|stars|score|vote|grade",
    "click": r"click|label|like|^(event|action|interaction|behaviou?r)(type|name)?$",
}
WITHOUT = {"time": "row order", "rating": "no ratings", "click": "every row to be a positive"}


def known_names(chosen: Mapping[str, str | None]) -> set[str]:
    """The names by which a table's header is recognised."""
    return {name for names in USUAL.values() for name in names} | {
        plain_name(name) for name in chosen.values() if name
    }


def match_columns(
    table: Table, roles: Iterable[str], chosen: Mapping[str, str | None], like: str = ""
) -> dict[str, str]:
    """Each role that the table fills, with its column. The items' id is first sought as `like`."""
    names = {plain_name(name): name for name in reversed(table.header)}
    listing, found = ", ".join(name[:40] for name in table.header if name) or "none", {}
    for role in roles:
        wanted = chosen.get(role, role)  # a field of the user's own is a column of that name
        usual = (
            [plain_name(like)] * (role == "id") + USUAL[role]
            if wanted == "auto"
            else [plain_name(wanted or "")]
        )
        if name := next((names[name] for name in usual if name and name in names), None):
            found[role] = name
        elif role in REQUIRED or wanted not in ("auto", None):
            called = "" if wanted in ("auto", None) else f" called {wanted}"
            raise OnceError(
                f"{table.file} has no {role} column{called}. Its columns are: {listing}. "
                f"If it is the right file, name the column in overrides.dataset.columns.{role}."
            )
    if chosen["time"] == "auto" and plain_name(found.get("time", "")) == "date" and "time" in names:
        found["clock"] = names["time"]
    return found


def refuse_doubt(table: Table, found: Mapping[str, str], chosen: Mapping[str, str | None]) -> None:
    if "rating" in found and "click" in found:
        raise OnceError(
            f"{table.file} has both ratings ({found['rating']}) and clicks ({found['click']}). "
            "Set one of overrides.dataset.columns.rating and .click to null."
        )
    for role, pattern in LOOKALIKES.items():
        settled = (
            chosen[role] != "auto" or role in found or (role != "time" and {"rating", "click"} & set(found))
        )
        doubtful = [
            name
            for name in table.header
            if name not in found.values() and re.search(pattern, plain_name(name))
        ]
        if doubtful and not settled:
            raise OnceError(
                f"{table.file}: is {doubtful[0]} its {role} column? "
                f"Set overrides.dataset.columns.{role} to that name, or to null for {WITHOUT[role]}."
            )
