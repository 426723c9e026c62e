"""Call an OpenAI-compatible server. Retries are ours, not the client's, so that each passes the budget."""

from __future__ import annotations

import os
import random
import re
from dataclasses import dataclass
from time import sleep
from typing import Any
from urllib.parse import urlsplit

from tracekit.core.errors import TracekitError
from tracekit.core.formatting import clip
from tracekit.core.jsontext import as_count, as_dict, as_float, as_list, dumps
from tracekit.judge.budget import Budget, Charge
from tracekit.privacy.policy import masker

_ATTEMPTS = 4
_LONGEST_WAIT = 60.0
_TEMPLATE_TOKENS = 200  # What a server may put around the messages.
_TOO_LONG = re.compile(
    r"context[ _](?:length|size|window)|maximum context|too long|too many tokens|max_model_len"
)
_ABOUT_FORMAT = re.compile(r"response_format|schema|structured|grammar|guided")
_CURES = {
    401: "set OPENAI_API_KEY to this server's key.",
    402: "check the account's credit.",
    403: "check that OPENAI_API_KEY may use this model.",
    404: "check --model, and --base-url, which usually ends in /v1.",
}


class CallFailed(Exception):
    """This run got no reply. The next one may."""


class TooLong(CallFailed):
    """The server says that the request does not fit the model's context."""


@dataclass(frozen=True)
class Request:
    messages: list[dict[str, str]]
    schema: dict[str, Any]
    max_output: int

    @property
    def worst(self) -> Charge:
        """An upper bound on a call's tokens: no tokenizer makes more tokens than there are bytes."""
        texts = [dumps(self.schema), *(message["content"] for message in self.messages)]
        return Charge(sum(len(text.encode()) for text in texts) + _TEMPLATE_TOKENS, self.max_output)


def address(base_url: str | None) -> tuple[str, str]:
    """The endpoint, and the same without any password or query, for showing."""
    url = base_url or os.environ.get("OPENAI_BASE_URL")
    hint = "give --base-url or set OPENAI_BASE_URL, as in http://127.0.0.1:11434/v1 for Ollama."
    if not url:
        raise TracekitError("the judge has no default endpoint.", hint)
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not url.isprintable():
        raise TracekitError("the judge's endpoint is not an http or https address.", hint)
    return url, f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


class Endpoint:
    """A client that remembers which parameters the server rejected, and does not send them again."""

    def __init__(self, url: str, model: str, timeout: float, budget: Budget) -> None:
        try:
            import openai
        except ImportError:
            raise TracekitError(
                "the judge needs the openai package.", 'in the clone, run: pip install ".[judge]"'
            ) from None
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise TracekitError(
                "OPENAI_API_KEY contains characters that are not valid in a key.", "copy the key again."
            )
        self._client = openai.OpenAI(
            base_url=url,
            api_key=self._key or "none",  # Local servers want none, but the client insists.
            timeout=timeout,
            max_retries=0,
            # Transcripts go to the address that the user accepted, and to no other.
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )
        self._model, self._budget = model, budget
        self._has_schemas, self._has_temperature, self._limit_name = True, True, "max_tokens"

    def close(self) -> None:
        self._client.close()

    def ask(self, request: Request) -> tuple[str, bool]:
        """The reply, and whether it was cut off. Raises TracekitError if every other run would fail too."""
        import openai

        failures = 0
        while True:
            self._budget.reserve(request.worst)
            wait = None
            try:
                raw = self._client.chat.completions.with_raw_response.create(**self._arguments(request))
                return self._reply(as_dict(raw.text))
            except openai.APIStatusError as error:
                problem = self._refused(error.status_code, error.response.text)
                if problem is None:
                    continue
                wait = as_float(error.response.headers.get("retry-after"))
            except openai.APIConnectionError as error:
                problem = "the server did not answer in time; raise --timeout"
                if not isinstance(error, openai.APITimeoutError):
                    problem = f"the connection failed: {self._quoted(str(error.__cause__))}"
                if type(error.__cause__).__name__ in ("ConnectError", "ConnectTimeout"):  # Nothing was sent.
                    self._budget.settle(0, 0)
            if (failures := failures + 1) == _ATTEMPTS:
                raise CallFailed(problem)
            sleep(min(max(wait or 0, 2 ** (failures - 1) * random.uniform(1, 1.5)), _LONGEST_WAIT))

    def _arguments(self, request: Request) -> dict[str, Any]:
        strict = {"name": "verdicts", "strict": True, "schema": request.schema}
        shape = (
            {"type": "json_schema", "json_schema": strict} if self._has_schemas else {"type": "json_object"}
        )
        return {
            "model": self._model,
            "messages": request.messages,
            "response_format": shape,
            self._limit_name: request.max_output,
        } | ({"temperature": 0} if self._has_temperature else {})

    def _reply(self, body: dict[str, Any]) -> tuple[str, bool]:
        usage = as_dict(body.get("usage"))
        given, made = as_count(usage.get("prompt_tokens")), as_count(usage.get("completion_tokens"))
        if given and made is not None:
            # Some servers count hidden reasoning only in the total.
            self._budget.settle(given, max(made, (as_count(usage.get("total_tokens")) or 0) - given))
        choices = as_list(body.get("choices"))
        if not choices:
            raise CallFailed("the server's reply is not a chat completion")
        text = as_dict(as_dict(choices[0]).get("message")).get("content")
        return text if isinstance(text, str) else "", as_dict(choices[0]).get("finish_reason") == "length"

    def _refused(self, status: int, body: str) -> str | None:
        """The problem, if waiting may cure it; None if the request has been changed to suit the server."""
        error = as_dict(body).get("error")
        problem = f"HTTP {status}: {self._quoted(str(as_dict(error).get('message') or error or body))}"
        said = body.lower()
        if status < 500 and status != 408:  # Turned away, so not billed. A server error may have been.
            self._budget.settle(0, 0)
        if status in _CURES or status < 400:
            raise TracekitError(problem, _CURES.get(status, "give the server's final address as --base-url."))
        if status in (408, 409, 429) or status > 501:
            return problem
        if status == 413 or _TOO_LONG.search(said):
            raise TooLong(problem)
        if self._limit_name == "max_tokens" and "max_completion_tokens" in said:
            self._limit_name = "max_completion_tokens"
        elif self._has_temperature and "temperature" in said and not _ABOUT_FORMAT.search(said):
            self._has_temperature = False
        elif self._has_schemas and (_ABOUT_FORMAT.search(said) or status == 422):
            self._has_schemas = False
        elif status >= 500:
            return problem
        else:
            raise CallFailed(problem)
        return None

    def _quoted(self, text: str) -> str:
        return clip(masker([]).text(text.replace(self._key, "[key]") if self._key else text), 200)
