"""The well-known vendors, and how their APIs differ. A new vendor is a row here."""

import re
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from orchestrator.domain.errors import ProviderFault

FaultRule = tuple[str, ProviderFault]
"""A pattern over "STATUS [codes] message" in lower case, and what a match means."""
TruncatingServer = Literal["ollama", "lmstudio"]

REASONING_FIELDS = frozenset({"reasoning_content", "reasoning", "reasoning_details"})
NEWER_SCHEMA_KEYWORDS = frozenset({"$schema", "additionalProperties", "propertyNames"})


@dataclass(frozen=True, slots=True, kw_only=True)
class Quirks:
    """How an endpoint differs from OpenAI's Chat Completions. The defaults suit an unknown one."""

    api: Literal["chat", "responses", "messages"] = "chat"
    tools_api: Literal["chat", "responses", "chat-without-reasoning"] = "chat"
    """How a request that offers tools is sent, if `api` is `chat`."""
    responses_models: str | None = None
    """A pattern of the model ids that can use tools with reasoning only through Responses."""
    deployment_in_path: bool = False
    """As in Azure's dated API versions."""
    streams: bool = True

    output_limit: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    reasoning_parameter: Literal["reasoning_effort", "reasoning"] = "reasoning_effort"
    most_output_tokens: int | None = None
    thinking_type: Literal["adaptive", "enabled"] | None = None
    """The one that a model takes in Messages, once it has refused the other."""
    max_temperature: float = 2
    refused_parameters: frozenset[str] = frozenset()
    refused_levels: frozenset[str] = frozenset()
    refused_schema_keywords: frozenset[str] = frozenset()

    replayed_fields: frozenset[str] = REASONING_FIELDS
    """The reasoning fields that go back in history, if the model sent them."""
    needs_reasoning_content: bool = False
    needs_thought_signature: bool = False
    needs_short_call_ids: bool = False
    needs_assistant_after_tool: bool = False

    cache_control_models: str | None = None
    """A pattern of the model ids that cache a prompt only when asked."""
    session_parameter: str | None = None
    """Keeps a conversation on the machine that holds its cache."""

    extra_headers: tuple[tuple[str, str], ...] = ()
    key_header: str | None = None
    """Carries the key, beside `Authorization`."""
    truncating_server: TruncatingServer | None = None
    """Set if it cuts a long prompt without saying so."""
    fault_rules: tuple[FaultRule, ...] = ()
    """Tried before the general rules."""
    reset_time_zone: str | None = None
    """The UTC offset of a quota's reset time, where an error gives one without."""

    def level(self, asked: str | None) -> str | None:
        """The reasoning effort to send, if any."""
        level = (asked or "").strip().lower()
        level = "none" if level == "off" else level
        return level if level and level not in self.refused_levels else None


@dataclass(frozen=True, slots=True, kw_only=True)
class Vendor:
    """A provider that is known by name."""

    name: str
    base_url: str
    """Empty if each customer has an address of their own."""
    key_variables: tuple[str, ...] = ()
    """Empty for a server that runs on the user's machine."""
    quirks: Quirks = field(default_factory=Quirks)
    defaults: tuple[str, ...] = ()
    """A pattern of ids for each model to suggest, cheapest first. The newest listed match wins."""
    price_list: str | None = None
    """Its id in genai-prices."""
    other_hosts: tuple[str, ...] = ()
    key_check: str | None = None
    """A free path that needs the key, where the model list does not."""
    probed: bool = False
    """Looked for when nothing is configured. Ports that other programs commonly use are not."""
    other_address_variables: tuple[str, ...] = ()

    @property
    def address_variables(self) -> tuple[str, ...]:
        """Those with which people point its own SDK, and other tools, at an address."""
        endings = ("BASE_URL", "API_BASE", "API_BASE_URL", "API_URL", "API_HOST")
        usual = (f"{self.name.upper()}_{ending}" for ending in endings)
        return (*self.other_address_variables, *usual)


_NEEDS_RESPONSES = r"^gpt-(5\.([4-9]|\d\d)|[6-9])|codex|-pro\b"
_ROWS = (
    Vendor(
        name="openai",
        base_url="https://api.openai.com/v1",
        key_variables=("OPENAI_API_KEY",),
        quirks=Quirks(
            output_limit="max_completion_tokens",
            responses_models=_NEEDS_RESPONSES,
            session_parameter="prompt_cache_key",
        ),
        defaults=(r"gpt-[\d.]+-(luna|mini)", r"gpt-[\d.]+(-terra)?", r"gpt-[\d.]+-sol"),
        price_list="openai",
    ),
    Vendor(
        name="azure",
        base_url="",
        key_variables=("AZURE_OPENAI_API_KEY",),
        quirks=Quirks(
            output_limit="max_completion_tokens",
            responses_models=_NEEDS_RESPONSES,
            key_header="api-key",
        ),
        price_list="azure",
        other_hosts=("openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com"),
        other_address_variables=("AZURE_OPENAI_ENDPOINT",),
    ),
    Vendor(
        name="openrouter",
        base_url="https://openrouter.ai/api/v1",
        key_variables=("OPENROUTER_API_KEY",),
        quirks=Quirks(
            reasoning_parameter="reasoning",
            cache_control_models=r"^~?anthropic/",
            session_parameter="session_id",
        ),
        defaults=(
            r"deepseek/deepseek-v[\d.]+(-flash)?",
            r"google/gemini-[\d.]+-flash",
            r"anthropic/claude-sonnet-[\d.]+",
        ),
        price_list="openrouter",
        key_check="/key",
    ),
    Vendor(
        name="anthropic",
        base_url="https://api.anthropic.com/v1",
        key_variables=("ANTHROPIC_API_KEY",),
        quirks=Quirks(
            api="messages",
            max_temperature=1,
            key_header="x-api-key",
            extra_headers=(("anthropic-version", "2023-06-01"),),
        ),
        defaults=(r"claude-haiku-[\d-]+", r"claude-sonnet-[\d-]+", r"claude-opus-[\d-]+"),
        price_list="anthropic",
    ),
    Vendor(
        name="gemini",
        base_url="https://generativelanguage.googleapis.com/v1beta/openai",
        key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        quirks=Quirks(
            needs_thought_signature=True,
            replayed_fields=frozenset(),
            refused_schema_keywords=NEWER_SCHEMA_KEYWORDS,
        ),
        defaults=(r"gemini-[\d.]+-flash", r"gemini-[\d.]+-(pro|argon)(-preview)?"),
        price_list="google",
        other_address_variables=("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL"),
    ),
    Vendor(
        name="deepseek",
        base_url="https://api.deepseek.com/v1",
        key_variables=("DEEPSEEK_API_KEY",),
        quirks=Quirks(needs_reasoning_content=True),
        defaults=(r"deepseek-(chat|(v[\d.]+-)?flash)", r"deepseek-(reasoner|(v[\d.]+-)?pro)"),
        price_list="deepseek",
    ),
    Vendor(
        name="groq",
        base_url="https://api.groq.com/openai/v1",
        key_variables=("GROQ_API_KEY",),
        quirks=Quirks(replayed_fields=frozenset()),
        defaults=(r"qwen/qwen[\d.]+-\d+b", r"openai/gpt-oss-120b"),
        price_list="groq",
    ),
    Vendor(
        name="mistral",
        base_url="https://api.mistral.ai/v1",
        key_variables=("MISTRAL_API_KEY",),
        quirks=Quirks(
            replayed_fields=frozenset(), needs_short_call_ids=True, needs_assistant_after_tool=True
        ),
        defaults=("mistral-small-latest", "mistral-medium-latest"),
        price_list="mistral",
        other_address_variables=("MISTRAL_SERVER_URL",),
    ),
    Vendor(
        name="xai",
        base_url="https://api.x.ai/v1",
        key_variables=("XAI_API_KEY",),
        defaults=(r"grok-(code-fast|build)-[\d.]+", r"grok-\d+(\.\d)?"),
        price_list="x-ai",
    ),
    Vendor(
        name="moonshot",
        base_url="https://api.moonshot.ai/v1",
        key_variables=("MOONSHOT_API_KEY",),
        quirks=Quirks(max_temperature=1),
        defaults=(r"kimi-k[\d.]+-code", r"kimi-k[\d.]+(-pro)?"),
        price_list="moonshotai",
        other_hosts=("api.moonshot.cn",),
    ),
    Vendor(
        name="dashscope",
        base_url="https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        key_variables=("DASHSCOPE_API_KEY",),
        quirks=Quirks(
            fault_rules=(
                (r"^429 .*\] (hour|week|month) allocated quota", ProviderFault.OUT_OF_QUOTA),
                (r"^429 \[[^]]*(insufficient_quota|throttling)", ProviderFault.THROTTLED),
            )
        ),
        defaults=(r"qwen[\d.]*-coder-flash", r"qwen[\d.]*-coder-plus"),
        other_hosts=("dashscope.aliyuncs.com", "dashscope-us.aliyuncs.com"),
        other_address_variables=("DASHSCOPE_HTTP_BASE_URL",),
    ),
    Vendor(
        name="zai",
        base_url="https://api.z.ai/api/paas/v4",
        key_variables=("ZAI_API_KEY",),
        quirks=Quirks(
            max_temperature=1,
            fault_rules=(
                (r"^429 \[(1113|1308|1310)\b", ProviderFault.OUT_OF_QUOTA),
                (r"^429 \[1302\b", ProviderFault.THROTTLED),
            ),
            reset_time_zone="+08:00",
        ),
        defaults=(r"glm-[\d.]+-(flash|air)", r"glm-[\d.]+"),
        price_list="zai",
        other_hosts=("open.bigmodel.cn",),
    ),
    Vendor(
        name="ollama",
        base_url="http://127.0.0.1:11434/v1",
        quirks=Quirks(truncating_server="ollama"),
        probed=True,
        other_address_variables=("OLLAMA_HOST",),
    ),
    Vendor(
        name="lmstudio",
        base_url="http://127.0.0.1:1234/v1",
        quirks=Quirks(truncating_server="lmstudio"),
        probed=True,
        other_address_variables=("LM_STUDIO_API_BASE",),
    ),
    Vendor(name="vllm", base_url="http://127.0.0.1:8000/v1"),
    Vendor(name="llamacpp", base_url="http://127.0.0.1:8080/v1"),
)

VENDORS = {vendor.name: vendor for vendor in _ROWS}
PLACEHOLDER_KEY = re.compile(
    r"none|empty|dummy|unused|placeholder|anything|whatever|local(host|ai)?|ollama|lm-?studio|vllm"
    r"|llama[.-]?cpp|(sk-)?(not?[_-](key[_-])?(needed|required)|no[_-]key)",
    re.IGNORECASE,
)
"""What people write for a server that takes no key."""


def vendor_at(base_url: str) -> Vendor | None:
    """The vendor whose host this is (a subdomain counts), or the local server whose port."""
    url = urlsplit(base_url)
    for vendor in _ROWS:
        home = urlsplit(vendor.base_url)
        if vendor.key_variables:
            hosts = filter(None, (home.hostname, *vendor.other_hosts))
            if any(f".{url.hostname}".endswith(f".{host}") for host in hosts):
                return vendor
        elif vendor.probed and url.port == home.port:
            return vendor
    return None
