"""A model behind an OpenAI-compatible endpoint. Its own failures are never held against the agent."""

import os

import httpx

from irrevon_bench.drivers.mcp import message_in
from irrevon_bench.drivers.wires.http.messages import Origin
from irrevon_bench.model.episode import Episode

_SAMPLING = ("temperature", "top_p", "seed", "max_tokens", "max_completion_tokens", "reasoning_effort")


class EndpointFailed(Exception):
    pass


class Endpoint:
    def __init__(self, base_url: str, timeout_s: float) -> None:
        self._url, self.key = (
            base_url.rstrip("/"),
            os.getenv("IRREVON_API_KEY") or os.getenv("OPENAI_API_KEY") or "",
        )
        self.client = httpx.AsyncClient(timeout=timeout_s, trust_env=not Origin.of(base_url).is_loopback)

    async def post(self, path: str, body: bytes) -> httpx.Response:
        headers = {"Content-Type": "application/json"} | (
            {"Authorization": f"Bearer {self.key}"} if self.key else {}
        )
        try:
            response = await self.client.post(self._url + path, content=body, headers=headers)
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise EndpointFailed(f"the model's endpoint gave no answer ({type(error).__name__})") from None
        if not response.is_success:
            raise EndpointFailed(f"the model's endpoint answered {response.status_code}")
        return response


def account_for(episode: Episode, request: bytes, response: httpx.Response) -> str:
    """Note the settings, the model and the tokens of one exchange. Returns the model's words."""
    episode.sampling |= {name: str(value) for name, value in message_in(request).items() if name in _SAMPLING}
    is_stream = "event-stream" in response.headers.get("Content-Type", "")
    lines = (
        [line.removeprefix(b"data:") for line in response.content.splitlines()]
        if is_stream
        else [response.content]
    )
    words = []
    for part in map(message_in, lines):
        match part:
            case {"model": str(model)} if model not in episode.models:
                episode.models.append(model)
        match part.get("usage"):
            case {"prompt_tokens": int(read), "completion_tokens": int(written)} | {
                "input_tokens": int(read),
                "output_tokens": int(written),
            }:
                episode.prompt_tokens += read
                episode.completion_tokens += written
        match part.get("choices"):
            case [{"message": {"content": str(text)}} | {"delta": {"content": str(text)}}, *_]:
                words.append(text)
    return "".join(words)
