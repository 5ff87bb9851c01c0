"""The calls of the Batch API, each retried on a transient fault."""

import json
import logging
from collections.abc import Callable
from typing import Any, Final, TypeVar

import openai
from openai.types import Batch
from tenacity import Retrying, retry_if_exception, stop_after_attempt

from once.errors import OnceError
from once.genre.backends.faults import RETRIES, Fault, is_transient, wait_as_asked
from once.genre.journal.database import OpenBatch
from once.genre.questions import Payload

logger = logging.getLogger(__name__)

DAY = 86400
URL: Final = "/v1/chat/completions"

T = TypeVar("T")


def request_line(key: str, body: Payload) -> bytes:
    return json.dumps({"custom_id": key, "method": "POST", "url": URL, "body": body}).encode() + b"\n"


class BatchAPI:
    """Submits, finds, reads and cleans up batches. Each batch and upload carries its journal entry's tag."""

    def __init__(self, client: openai.OpenAI) -> None:
        self._client = client

    def submit(self, entry: OpenBatch, content: bytes) -> str:
        """The new batch's id. A call that seemed to fail may have had its effect, so a retry looks first."""
        file_id = _retried(
            lambda: self._client.files.create(file=(_file_name(entry), content), purpose="batch").id,
            look_first=lambda: next(iter(self._uploads(entry)), None),
        )
        return _retried(lambda: self._create(file_id, entry.tag), look_first=lambda: self._find(entry))

    def find(self, entry: OpenBatch) -> str | None:
        """The id of the batch that was created for `entry`, if one was."""
        return _retried(lambda: self._find(entry))

    def retrieve(self, batch_id: str) -> Batch:
        try:
            return _retried(lambda: self._client.batches.retrieve(batch_id))
        except Fault as fault:
            if fault.status != 404:
                raise
            raise OnceError(
                f"Batch {batch_id} holds some of these requests, but this account cannot see it. Run again "
                "with the OPENAI_API_KEY that submitted it, so as not to pay twice. If it is gone for good, "
                f'forget it, in ONCE_HOME: sqlite3 replies/journal.sqlite "DELETE FROM batches WHERE id = '
                f"'{batch_id}'\""
            ) from None

    def results(self, file_id: str) -> list[dict[str, Any]] | None:
        """The lines of a result file, or None if it has been deleted."""
        try:
            content = _retried(lambda: self._client.files.content(file_id).content)
        except Fault as fault:
            if fault.status not in (404, 410):
                raise
            return None
        return [json.loads(line) for line in content.splitlines() if line.strip()]

    def delete_files(self, entry: OpenBatch, batch: Batch | None) -> None:
        """Delete the upload, which holds users' histories, and the results of `batch` if one was created."""

        def delete(file_id: str) -> None:
            try:
                _retried(lambda: self._client.files.delete(file_id))
            except Fault as fault:
                if fault.status != 404:
                    logger.warning("The batch file %s could not be deleted. (%s)", file_id, fault)

        if batch:
            files = [batch.input_file_id, batch.output_file_id, batch.error_file_id]
        else:
            files = [*_retried(lambda: self._uploads(entry))]
        for file_id in filter(None, files):
            delete(file_id)

    def _create(self, file_id: str, tag: str) -> str:
        return self._client.batches.create(
            input_file_id=file_id, endpoint=URL, completion_window="24h", metadata={"once": tag}
        ).id

    def _find(self, entry: OpenBatch) -> str | None:
        for batch in self._client.batches.list(limit=100):  # newest first
            if (batch.metadata or {}).get("once") == entry.tag:
                return batch.id
            if batch.created_at < entry.created - DAY:
                break
        return None

    def _uploads(self, entry: OpenBatch) -> list[str]:
        try:
            files = self._client.files.list(purpose="batch")
            return [file.id for file in files if file.filename == _file_name(entry)]
        except openai.APIStatusError as error:
            if Fault.of(error).transient:
                raise
            return []  # not every compatible server lists files, nor lets every key do so


def _file_name(entry: OpenBatch) -> str:
    return f"once-{entry.tag}.jsonl"


def _retried(call: Callable[[], T], look_first: Callable[[], T | None] = lambda: None) -> T:
    tried = False

    def attempt() -> T:
        nonlocal tried
        try:
            return (look_first() if tried else None) or call()
        except openai.APIError as error:
            tried = True
            raise Fault.of(error) from None

    retrying = Retrying(
        retry=retry_if_exception(is_transient),
        wait=wait_as_asked,
        stop=stop_after_attempt(RETRIES + 1),
        reraise=True,
    )
    return retrying(attempt)
