"""The client for every provider that is not built in, through the `litellm` extra."""

import os
from importlib.util import find_spec
from typing import Any

from evalstand.base.errors import choices
from evalstand.llm.errors import FailedTry, Fatal
from evalstand.llm.formats import CHAT
from evalstand.llm.providers import PROVIDERS
from evalstand.llm.request import ModelRequest, encodable, map_strings
from evalstand.llm.response import OnText
from evalstand.llm.sdks import import_untimed


class LiteLLMClient:
    """Sends through litellm. Making one raises `Fatal` if litellm is missing, or does not know the model's prefix."""

    def __init__(self, request: ModelRequest) -> None:
        prefix = request.provider.name
        hint = (
            f"{choices(prefix, PROVIDERS, 'built-in prefixes')} "
            f"For a server in OpenAI's format, write openai/{request.model} with api_base=."
        )
        if find_spec("litellm") is None:
            raise Fatal(f"The prefix of {request.model!r} needs litellm, evalstand's `litellm` extra. {hint}")
        self._litellm = _import_litellm()
        if prefix not in self._litellm.provider_list:
            raise Fatal(f"Neither evalstand nor litellm knows the prefix of {request.model!r}. {hint}")

    async def send(self, request: ModelRequest, on_text: OnText | None) -> Any:
        """Make one try, and return the reply's body. With `on_text`, stream it."""
        overrides = {"api_base": request.base_url, "api_key": request.api_key, "extra_headers": request.headers}
        arguments = map_strings(request.body, encodable) | {name: value for name, value in overrides.items() if value}
        arguments |= {"model": request.model, "timeout": request.timeout, "num_retries": 0, "max_retries": 0}
        if on_text is None:
            completion = await self._litellm.acompletion(**arguments)
            return completion.model_dump(mode="json")
        joiner = CHAT.joiner(on_text)
        async for chunk in await self._litellm.acompletion(**arguments, stream=True):
            joiner.add_event(chunk.model_dump(mode="json"))
        if not joiner.is_whole:
            raise FailedTry("it ended before the reply did")
        # litellm fills in a stream's missing usage with an estimate, which looks like a count. So none is kept.
        return joiner.body() | {"usage": None}


def _import_litellm() -> Any:
    """Import litellm, which would otherwise fetch a price list and load whatever .env it finds as it starts."""
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    litellm = import_untimed("litellm")
    litellm.suppress_debug_info = True
    return litellm
