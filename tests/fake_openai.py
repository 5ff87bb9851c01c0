"""A stand-in for OpenAI's service on loopback, which keeps the bill."""

import asyncio
import json
import threading
import time
import zlib

from aiohttp import web

WORDS = "soccer markets fitness recipes flights space gadgets movies savings wildlife music security".split()  # noqa: SIM905


def invent(schema, seed):
    """A value that fits `schema`, and differs with `seed`."""
    number = zlib.crc32(seed.encode())
    if schema["type"] == "object":
        return {name: invent(part, seed + name) for name, part in schema["properties"].items()}
    if schema["type"] == "array":
        return [WORDS[(number >> shift) % len(WORDS)] for shift in range(min(schema["maxItems"], 3))]
    options = schema.get("enum")
    return (
        options[number % len(options)]
        if options
        else " ".join(WORDS[(number >> n) % len(WORDS)] for n in (0, 7, 14))
    )


def error(status, code=None, kind="invalid_request_error", message="as the test asked", headers=None):
    return status, {"error": {"message": message, "type": kind, "code": code}}, headers


class FakeOpenAI:
    """Set `fault` to return an `error`, "drop" or None for a request's body, and `edit` to alter a choice.

    `files` keeps every file, and `names` has those that have not been deleted.
    """

    key = "sk-test-0123456789-not-a-real-key"

    def __init__(self, latency=0.0):
        self.latency = latency
        self.fault = self.edit = self.on_create = lambda *_: None
        self.billed = []
        self.usd = 0.0
        self.arrivals = []
        self.open = self.most_open = 0
        self.files = {}
        self.names = {}
        self.batches = {}
        self.hidden_tokens = 0  # of reasoning in each reply: billed, but only in `total_tokens`
        self.paused = False  # batches stay in progress
        self.queue_limit = None  # requests that may be enqueued at once
        self.expire_after = []  # for each next batch, how many requests it finishes before it expires

    def __enter__(self):
        app = web.Application(client_max_size=1 << 28, middlewares=[self._authenticate])
        app.router.add_post("/v1/chat/completions", self._chat)
        app.router.add_post("/v1/files", self._upload)
        app.router.add_get("/v1/files", self._list_files)
        app.router.add_delete("/v1/files/{id}", self._delete)
        app.router.add_get("/v1/files/{id}/content", self._content)
        app.router.add_post("/v1/batches", self._create)
        app.router.add_get("/v1/batches", self._list)
        app.router.add_get("/v1/batches/{id}", self._retrieve)
        self._loop = asyncio.new_event_loop()
        self._runner = web.AppRunner(app, shutdown_timeout=0.1, access_log=None)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _complete(self, body, discount=1.0):
        self.billed.append(body)
        schema = body["response_format"]["json_schema"]["schema"]
        content = json.dumps(invent(schema, body["messages"][-1]["content"]))
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": content}}
        self.edit(body, choice)
        usage = {"prompt_tokens": len(json.dumps(body["messages"])) // 4, "completion_tokens": 20}
        usage["total_tokens"] = sum(usage.values()) + self.hidden_tokens
        self.usd += discount * (0.1 * usage["prompt_tokens"] + 0.5 * (20 + self.hidden_tokens)) / 1e6
        return {"object": "chat.completion", "model": body["model"], "choices": [choice], "usage": usage}

    def _refusal(self, body):
        if body["model"] == "gpt-6-luna" and {"n", "stop", "max_tokens"} & set(body):
            return error(400, "unsupported_parameter")
        return self.fault(body)

    @web.middleware
    async def _authenticate(self, request, handler):
        given = request.headers["Authorization"].removeprefix("Bearer ")
        if given == self.key:
            return await handler(request)
        self.arrivals.append(time.monotonic())
        return _response(*error(401, "invalid_api_key", message=f"Incorrect API key provided: {given}"))

    async def _chat(self, request):
        body = await request.json()
        self.arrivals.append(time.monotonic())
        if (fault := self._refusal(body)) == "drop":
            request.transport.close()
            return web.Response()
        if fault:
            return _response(*fault)
        completion = self._complete(body)
        self.open += 1
        self.most_open = max(self.most_open, self.open)
        await asyncio.sleep(self.latency)
        self.open -= 1
        return web.json_response(completion)

    def _store(self, lines, name="results.jsonl"):
        file_id = f"file-{len(self.files)}"
        self.files[file_id] = lines
        self.names[file_id] = name
        return file_id

    async def _upload(self, request):
        upload = (await request.post())["file"]
        lines = [json.loads(line) for line in upload.file.read().splitlines()]
        return web.json_response({"id": self._store(lines, upload.filename), "object": "file"})

    async def _list_files(self, request):
        files = [{"id": file_id, "filename": name} for file_id, name in self.names.items()]
        return web.json_response({"object": "list", "data": files, "has_more": False})

    async def _delete(self, request):
        if not self.names.pop(request.match_info["id"], None):
            return _response(*error(404))
        return web.json_response({"id": request.match_info["id"], "deleted": True})

    async def _content(self, request):
        if request.match_info["id"] not in self.names:
            return _response(*error(404))
        return web.Response(
            text="".join(json.dumps(line) + "\n" for line in self.files[request.match_info["id"]])
        )

    async def _create(self, request):
        batch = await request.json() | {"id": f"batch-{len(self.batches)}", "created_at": int(time.time())}
        queued = [other for other in self.batches.values() if other["status"] == "in_progress"]
        batch["status"] = "in_progress"
        if (
            self.queue_limit
            and sum(len(self.files[b["input_file_id"]]) for b in [*queued, batch]) > self.queue_limit
        ):
            batch |= {
                "status": "failed",
                "errors": {"data": [{"code": "token_limit_exceeded", "message": "full"}]},
            }
        self.batches[batch["id"]] = batch
        fault = self.on_create(batch)
        return _response(*fault) if fault else web.json_response(batch)

    async def _list(self, request):
        return web.json_response(
            {"object": "list", "data": list(self.batches.values())[::-1], "has_more": False}
        )

    async def _retrieve(self, request):
        if not (batch := self.batches.get(request.match_info["id"])):
            return _response(*error(404))
        if batch["status"] == "in_progress" and not self.paused:
            self._finish(batch)
        return web.json_response(batch)

    def _finish(self, batch):
        done = self.expire_after.pop(0) if self.expire_after else None
        output = []
        errors = []
        for number, line in enumerate(self.files[batch["input_file_id"]]):
            result = {"custom_id": line["custom_id"], "response": None, "error": None}
            if done is not None and number >= done:
                errors.append(result | {"error": {"code": "batch_expired", "message": "too late"}})
            elif fault := self._refusal(line["body"]):
                errors.append(result | {"response": {"status_code": fault[0], "body": fault[1]}})
            else:
                output.append(
                    result | {"response": {"status_code": 200, "body": self._complete(line["body"], 0.5)}}
                )
        batch["status"] = "completed" if done is None else "expired"
        batch["output_file_id"] = self._store(output[::-1]) if output else None
        batch["error_file_id"] = self._store(errors) if errors else None


def _response(status, body, headers):
    return web.json_response(body, status=status, headers=headers)
