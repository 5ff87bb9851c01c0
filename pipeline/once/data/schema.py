"""Facts about the tables that code without polars needs too."""

TEXT_FIELDS = ("title", "category", "subcategory", "abstract", "description")
LABEL_FIELDS = ("category", "subcategory")  # names of classes, not prose
SPLITS = ("train", "validation", "test", "unlabelled")
NEW_USER_CLICKS = 5  # a user with at most this many history items is new

_NAMES = (
    "items",
    "words_per_title",
    "users",
    "new_users",
    "items_per_user",
    "items_per_new_user",
    "positives",
    "negatives",
)
# The paper's Table 1.
TABLE_1: dict[str, dict[str, float]] = {
    "mind": dict(zip(_NAMES, (65_238, 13.56, 94_057, 20_110, 14.98, 3.19, 347_727, 8_236_715), strict=True)),
    "goodreads": dict(zip(_NAMES, (16_833, 6.10, 23_089, 2_306, 7.81, 3.03, 273_888, 485_233), strict=True)),
}
