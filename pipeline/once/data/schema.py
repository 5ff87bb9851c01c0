"""Facts about the tables that code without polars needs too."""

TEXT_FIELDS = ("title", "category", "subcategory", "abstract", "description")
LABEL_FIELDS = ("category", "subcategory")  # names of classes, not prose
SPLITS = ("train", "validation", "test", "unlabelled")
NEW_USER_CLICKS = 5  # a user with at most this many history items is new
