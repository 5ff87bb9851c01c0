"""Every refusal as one JSON object, which names the field at fault and never repeats the request."""

import json
from collections.abc import Mapping

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError

from once.errors import RequestError, UnknownItemError, UnknownUserError

MAX_DETAIL = 1_000


def problem(status: int, detail: str, field: str, headers: Mapping[str, str] | None = None) -> Response:
    content = json.dumps({"detail": detail[:MAX_DETAIL], "field": field[:MAX_DETAIL]})
    return Response(content, status, headers, media_type="application/json")


def handle_problems(app: FastAPI) -> None:
    @app.exception_handler(RequestError)
    async def refused_by_the_model(_: Request, error: RequestError) -> Response:
        status = 404 if isinstance(error, UnknownUserError | UnknownItemError) else 422
        return problem(status, str(error), error.field)

    @app.exception_handler(400)
    async def unreadable(*_: object) -> Response:
        return problem(400, "The body is not JSON in UTF-8, or is nested too deeply.", "body")

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        if isinstance(error.body, bytes):
            return problem(415, "Send the header Content-Type: application/json.", "Content-Type")
        # Each member of a union reports its own failure. One that is not about the type got furthest.
        first = min(error.errors(), key=lambda each: each["type"].endswith("_type"))
        name, *inner = first["loc"][1:] or ["body"]
        if first["type"] == "json_invalid":
            return problem(400, f"The body is not JSON: {first['ctx']['error']} at character {name}.", "body")
        field = ".".join([str(name), *(str(part) for part in inner if isinstance(part, int))])
        return problem(422, f"{field}: {first['msg']}.", field)
