"""An item's text as a reader would see it: no markup, no entities and no list syntax."""

import html
from collections.abc import Iterator
from typing import Any

import polars as pl

from once.data.files.json_lines import parse_literal
from once.data.files.values import as_text

LISTED_FIELDS = ("category", "subcategory", "authors")
PROSE_FIELDS = ("abstract", "description")
MAX_PROSE = 25_000  # characters

LIST = r"""(?s)^\[\s*(?:\]$|['"\[{]|u['"])|^\{\s*(?:\}$|['"])"""
ENTITY = r"&(?:#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[a-zA-Z][a-zA-Z0-9]{1,31});"
# Only HTML's own tags are markup, so `<Untitled>` and `a<b and b>c` are text.
INLINE = "a|abbr|b|big|cite|code|em|font|i|mark|o:p|s|small|span|strike|strong|sub|sup|u"
BLOCK = (
    "article|blockquote|body|br|caption|center|dd|div|dl|dt|figcaption|figure|h[1-6]|head|hr|html|iframe|img|"
    "input|label|li|link|meta|noscript|ol|p|pre|section|table|tbody|td|tfoot|th|thead|tr|ul|video"
)
ATTRIBUTES = r"(?:\s[^<>]*=[^<>]*)?\s*/?"
INVISIBLE = r"(?is)<script\b.*?</script>|<style\b.*?</style>|<!--.*?-->|<!\[CDATA\[|\]\]>$|\x1b\[[\d;]*m"


def clean_text(column: pl.Series, field: str) -> pl.Series:
    """The plain text of an item's `field`, on one line. A list's members are joined with commas.

    `A|B` stays as it is: tokenizers part it at the bar, and a changed text would buy its replies again.
    """
    texts = _without_lists(as_text(column), field)
    for _ in range(2):  # text is often escaped twice
        entities = texts.str.extract_all(ENTITY).explode().drop_nulls().unique()
        if len(entities):
            texts = texts.str.replace_many(entities.to_list(), [html.unescape(name) for name in entities])
    texts = texts.str.replace_all(INVISIBLE, "")
    texts = texts.str.replace_all(f"(?i)</?(?:{INLINE}){ATTRIBUTES}>", "")
    texts = texts.str.replace_all(f"(?i)</?(?:{BLOCK}){ATTRIBUTES}>", " ")
    texts = texts.str.normalize("NFC").str.replace_all(r"[\s\p{Cc}]+", " ").str.strip_chars()
    return texts.str.head(MAX_PROSE) if field in PROSE_FIELDS else texts


def _without_lists(texts: pl.Series, field: str) -> pl.Series:
    """Cells that are JSON or Python lists, or in a listed field RecBole's `'A', 'B'`, as their members."""
    pattern = LIST + r"|^\[[\d, ]+\]$|^'.*'$" if field in LISTED_FIELDS else LIST
    lists = texts.filter(texts.str.contains(pattern)).unique()
    joint = " " if field in PROSE_FIELDS else ", "
    joined = {}
    for text in lists:
        value = parse_literal(text.replace("' '", "', '"))  # NumPy prints a list with no commas
        if value is not None:
            members = dict.fromkeys(filter(None, _members(value)))
            joined[text] = joint.join(members).encode(errors="replace").decode()
    return texts.replace(joined) if joined else texts


def _members(value: Any) -> Iterator[str]:
    """The texts in nested lists. An object stands for its `name` or, if it has none, for its values."""
    if isinstance(value, dict):
        yield from _members(value.get("name", list(value.values())))
    elif isinstance(value, list | tuple):
        for member in value:
            yield from _members(member)
    elif value is not None:
        yield str(value).strip()
