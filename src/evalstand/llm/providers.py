"""Which provider a model's name means: its address, its key variables, and the format that it speaks."""

from typing import Literal, NamedTuple, TypeAlias

ProviderApi: TypeAlias = Literal["openai", "anthropic", "litellm"]


class Provider(NamedTuple):
    """A company's service, or a kind of server that users run themselves."""

    name: str  # the prefix of its models' names. It is part of every cache key
    base_url: str | None  # unless one of `url_variables` is set
    url_variables: tuple[str, ...]  # the first that is set wins, and messages name the first
    key_variables: tuple[str, ...]  # likewise
    price_id: str | None  # its id in genai-prices, or None for a server of the user's own
    api: ProviderApi = "openai"
    default_path: str = ""  # added to an address that has no path

    @property
    def is_hosted(self) -> bool:
        """Whether it is a paid service. A server of the user's own has no listed price, and needs no key."""
        return bool(self.price_id)

    @property
    def takes_stream_options(self) -> bool:
        """Whether a chat stream may be asked for its usage. Mistral refuses that, and reports it unasked."""
        return self.name != "mistral"


def _provider(
    name: str,
    base_url: str,
    *,
    price_id: str | None,
    api: ProviderApi = "openai",
    default_path: str = "",
    other_url_variables: tuple[str, ...] = (),
    other_key_variables: tuple[str, ...] = (),
) -> Provider:
    """Describe a provider whose variables have the usual names: NAME_BASE_URL, NAME_API_BASE and NAME_API_KEY."""
    stem = name.upper()
    return Provider(
        name=name,
        base_url=base_url,
        url_variables=(f"{stem}_BASE_URL", f"{stem}_API_BASE", *other_url_variables),
        key_variables=(f"{stem}_API_KEY", *other_key_variables),
        price_id=price_id,
        api=api,
        default_path=default_path,
    )


_BUILT_IN = (
    _provider("openai", "https://api.openai.com/v1", price_id="openai"),
    _provider("anthropic", "https://api.anthropic.com", price_id="anthropic", api="anthropic"),
    _provider(
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        price_id="google",
        other_key_variables=("GOOGLE_API_KEY",),
    ),
    Provider(
        name="azure",
        base_url=None,
        url_variables=("AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE"),
        key_variables=("AZURE_OPENAI_API_KEY", "AZURE_API_KEY"),
        price_id="azure",
        default_path="/openai/v1",
    ),
    _provider("openrouter", "https://openrouter.ai/api/v1", price_id="openrouter"),
    _provider("groq", "https://api.groq.com/openai/v1", price_id="groq"),
    _provider(
        "together", "https://api.together.ai/v1", price_id="together", other_key_variables=("TOGETHERAI_API_KEY",)
    ),
    _provider("deepseek", "https://api.deepseek.com", price_id="deepseek"),
    _provider("mistral", "https://api.mistral.ai/v1", price_id="mistral"),
    _provider("ollama", "http://localhost:11434", price_id=None, default_path="/v1"),
    _provider(
        "vllm",
        "http://localhost:8000",
        price_id=None,
        default_path="/v1",
        other_url_variables=("HOSTED_VLLM_API_BASE",),
        other_key_variables=("HOSTED_VLLM_API_KEY",),
    ),
    _provider("llamacpp", "http://localhost:8080", price_id=None, default_path="/v1"),
)
PROVIDERS = {provider.name: provider for provider in _BUILT_IN}

_PREFIX_ALIASES = {"together_ai": "together", "ollama_chat": "ollama", "hosted_vllm": "vllm", "llama.cpp": "llamacpp"}
_PROVIDER_OF_FAMILY = {"claude": "anthropic", "gemini": "gemini"}


def provider_of(model: str) -> tuple[Provider, str]:
    """Return the provider of a model that is named `PREFIX/NAME`, and the name that the provider knows it by.

    With no prefix, the first word of the name decides, and the default is OpenAI. An unknown prefix goes to litellm.
    """
    prefix, slash, name = model.partition("/")
    if not slash:
        family = model.partition("-")[0]
        return PROVIDERS[_PROVIDER_OF_FAMILY.get(family, "openai")], model
    built_in_name = _PREFIX_ALIASES.get(prefix.lower(), prefix.lower())
    if built_in_name in PROVIDERS:
        return PROVIDERS[built_in_name], name
    provider = Provider(name=prefix, base_url=None, url_variables=(), key_variables=(), price_id=prefix, api="litellm")
    return provider, name
