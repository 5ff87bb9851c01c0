"""The server's routes."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from itertools import accumulate
from typing import Any

from fastapi import FastAPI, Response, Security
from fastapi.security import HTTPBearer

from once.errors import RequestError
from once.serving.requests import Request
from once.serving.results import Recommendations
from once.serving.server.access import AccessControl
from once.serving.server.batching import Batcher
from once.serving.server.problems import handle_problems
from once.serving.server.schemas import (
    MAX_BODY_BYTES,
    MAX_TEXTS,
    Health,
    Problem,
    RankedItem,
    Ranking,
    RecommendRequest,
    SimilarRequest,
)
from once.serving.server.watching import ExportWatcher, LoadedModel

BATCH_SIZE = 32
WORKERS = 2  # one batch can compute while another runs Python
MAX_HEADER_CHARACTERS = 3_000  # a proxy may allow as little as 4 KiB for all of a response's headers
HEADERS = {
    "Once-Model": "The export that answered, as in `/health`.",
    "Once-Unknown-User": "`true` if `fallback` served an unknown user as a new one.",
    "Once-Match-Count": "How many of the items given were neither a known id nor an exact title.",
    "Once-Matches": "What the first of those were taken for: a JSON list of `field`, `given`, `how`, "
    "`item_id`, `title` and `alternatives`.",
}
REFUSALS = {
    400: "The body is not JSON.",
    401: "The token is missing or wrong.",
    403: "The server has no token, and the Host header does not name loopback.",
    404: "The model does not know this user or item.",
    415: "The Content-Type is not application/json.",
    422: "A field is wrong.",
}
RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "The items, best first.",
        "model": list[RankedItem],
        "headers": {
            name: {"description": text, "schema": {"type": "string"}} for name, text in HEADERS.items()
        },
    },
    413: {"description": f"The body is over {MAX_BODY_BYTES:,} bytes."},
    **{status: {"description": text, "model": Problem} for status, text in REFUSALS.items()},
}


def create_app(watcher: ExportWatcher, token: str | None) -> FastAPI:
    """The ASGI application. Each request is answered whole by one export."""
    app = FastAPI(
        title="once",
        summary="Recommendations from an exported model.",
        version=version("once"),
        redoc_url=None,
        redirect_slashes=False,
        max_body_size=MAX_BODY_BYTES,
    )
    app.add_middleware(AccessControl, token=token)
    handle_problems(app)
    # This puts the token in the OpenAPI page. It is AccessControl that checks it.
    security = [Security(HTTPBearer(auto_error=False))] if token else []
    post = partial(app.post, responses=RESPONSES, dependencies=security)

    def recommend_many(requests: Sequence[Request]) -> list[Response | RequestError]:
        loaded = watcher.current
        return [
            found if isinstance(found, RequestError) else _response(found, loaded)
            for found in loaded.model.recommend_many(requests)
        ]

    def find_similar(requests: Sequence[SimilarRequest]) -> list[Response]:
        loaded = watcher.current
        return [_response(loaded.model.similar(**dict(request)), loaded) for request in requests]

    # Text may need the language model, so it has a queue of its own, and holds up no request by ids.
    by_ids = Batcher(recommend_many, size=BATCH_SIZE, workers=WORKERS)
    by_text = Batcher(recommend_many, size=1)
    similarities = Batcher(find_similar, size=1)

    @post("/recommend")
    async def recommend(request: RecommendRequest) -> Response:
        """The best `k` items for a known user, a history, or a known user plus this visit's clicks."""
        queue = by_text if _count_texts(request, watcher.current) else by_ids
        answer = await queue.ask(Request(**dict(request)))
        if isinstance(answer, RequestError):
            raise answer
        return answer

    @post("/similar")
    async def similar(request: SimilarRequest) -> Response:
        """The `k` items nearest to one. The score is the cosine of their vectors."""
        _count_texts(request, watcher.current)
        return await similarities.ask(request)

    @app.get("/health", responses={403: RESPONSES[403]})
    async def health() -> Health:
        """Answers once a model is ready, and needs no token."""
        loaded = watcher.current
        return Health(
            status="stale" if watcher.stale else "ok", model=loaded.name, loaded_at=loaded.loaded_at
        )

    return app


def _count_texts(request: Ranking, loaded: LoadedModel) -> int:
    """How many of the request's items are not known ids. Each must be looked up by title, or encoded."""
    count = 0
    for field in ("history", "candidates", "exclude"):
        items = getattr(request, field, None) or ()
        ids = (item.get("item_id") if isinstance(item, dict) else item for item in items)
        count += sum(str(name) not in loaded.item_ids for name in ids)
        if count > MAX_TEXTS:
            raise RequestError(f"{field}: At most {MAX_TEXTS:,} items may be other than known ids.", field)
    return count


def _response(found: Recommendations, loaded: LoadedModel) -> Response:
    headers = {"Once-Model": loaded.name}
    if found.unknown_user:
        headers["Once-Unknown-User"] = "true"
    if found.matches:
        texts = [json.dumps(asdict(match)) for match in found.matches]
        sizes = accumulate(len(text) + 1 for text in texts)
        fitting = [text for text, size in zip(texts, sizes, strict=True) if size < MAX_HEADER_CHARACTERS]
        headers["Once-Match-Count"] = str(len(found.matches))
        headers["Once-Matches"] = f"[{','.join(fitting)}]"
    return Response(
        json.dumps([vars(item) for item in found]), headers=headers, media_type="application/json"
    )
