"""Any other provider, through the `litellm` extra."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from evalstand.base.errors import choices
from evalstand.llm.chunks import joined
from evalstand.llm.endpoints import OnText
from evalstand.llm.faults import Fatal
from evalstand.llm.providers import PROVIDERS
from evalstand.llm.request import Request


class Client:
    def __init__(self, request: Request) -> None:
        prefix = request.provider.name
        hint = (
            f"{choices(prefix, PROVIDERS, 'built-in prefixes')} "
            f"For a server in OpenAI's format, write openai/{request.model} with api_base=."
        )
        if find_spec("litellm") is None:
            raise Fatal(f"The prefix of {request.model!r} needs litellm, evalstand's `litellm` extra. {hint}")
        # Otherwise it fetches a price list, and loads whatever .env it finds, as it is imported.
        os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
        os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
        litellm: Any = import_module("litellm")
        self._litellm, litellm.suppress_debug_info = litellm, True
        if prefix not in litellm.provider_list:
            raise Fatal(f"Neither evalstand nor litellm knows the prefix of {request.model!r}. {hint}")

    async def send(self, request: Request, on_text: OnText | None) -> Any:
        given = {"api_base": request.base_url, "api_key": request.api_key, "extra_headers": request.headers}
        arguments = request.body | {name: value for name, value in given.items() if value}
        arguments |= {"model": request.model, "timeout": request.timeout, "num_retries": 0, "max_retries": 0}
        if on_text is None:
            return (await self._litellm.acompletion(**arguments)).model_dump(mode="json")
        chunks = await self._litellm.acompletion(**arguments, stream=True)
        # litellm fills in a stream's missing usage with an estimate, which cannot be told from a count. None is asked.
        return await joined((chunk.model_dump(mode="json") async for chunk in chunks), on_text) | {"usage": None}
