"""The JSON that the server takes and gives, with its limits. The OpenAPI page is made from these."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictFloat, StrictInt

MAX_BODY_BYTES = 1 << 20
MAX_K = 1_000
MAX_HISTORY = 1_000
MAX_LISTED = 10_000  # candidates, or items to exclude
MAX_TEXTS = 1_000  # items of one request that are not known ids
MAX_CATEGORIES = 1_000
MAX_CHARACTERS = 10_000
MAX_FIELDS = 32
MAX_VECTOR = 16_384  # numbers

Text = Annotated[str, Field(max_length=MAX_CHARACTERS)]
Id = Text | StrictInt
Vector = Annotated[list[StrictFloat], Field(max_length=MAX_VECTOR, fail_fast=True)]
Item = Id | Annotated[dict[Text, Id | Vector | None], Field(max_length=MAX_FIELDS)]
Items = Annotated[list[Item], Field(max_length=MAX_LISTED, fail_fast=True)]
AN_ITEM = (
    "An item is an id, a title, or an object with `item_id`, `title` and other text fields, or a `vector`."
)


class Ranking(BaseModel):
    """What every request may say about the items to return."""

    model_config = ConfigDict(extra="forbid")

    k: StrictInt = Field(10, ge=1, le=MAX_K, description="How many items to return, at most.")
    candidates: Items | None = Field(None, description=f"Rank only these. {AN_ITEM}")
    exclude: Items | None = Field(None, description="Never return these items.")
    categories: Annotated[list[Text], Field(max_length=MAX_CATEGORIES, fail_fast=True)] | Text | None = Field(
        None, description="Return only items of these categories."
    )


class RecommendRequest(Ranking):
    """The arguments of `Model.recommend`. Give `user`, `history` or both."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"history": [], "k": 10}]})

    user: Id | None = Field(None, description="The id of a user whom the model knows.")
    history: Annotated[list[Item], Field(max_length=MAX_HISTORY, fail_fast=True)] | None = Field(
        None, description=f"Items, oldest first, that follow any that the user has. {AN_ITEM}"
    )
    variety: float = Field(0, ge=0, le=1, strict=True, description="How much to favour a varied list.")
    fallback: StrictBool = Field(
        False, description="Serve an unknown user as a new one, and skip unknown item ids."
    )
    explain: StrictBool = Field(False, description="Add `because` to each item.")


class SimilarRequest(Ranking):
    """The arguments of `Model.similar`."""

    item: Item = Field(description=AN_ITEM)


class RankedItem(BaseModel):
    """One item of an answer. Its score ranks it in this list, and is not a probability."""

    item_id: str
    title: str
    score: float
    because: str | None = Field(None, description="With `explain`: the history item that most led to it.")


class Problem(BaseModel):
    """Why a request was refused."""

    detail: str
    field: str | None = Field(None, description="The field or header at fault, such as `history.2`.")


class Health(BaseModel):
    """Which export is being served."""

    status: Literal["ok", "stale"] = Field(description="`stale` if a newer export failed to load.")
    model: str = Field(description="The start of the SHA-256 hash of the export's once.json.")
    loaded_at: datetime
