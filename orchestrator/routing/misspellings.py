"""Finding a `deny` entry that was meant for a model and lets it through. Pure."""

import re
from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches

from orchestrator.config.route_policy import RoutePolicy
from orchestrator.domain.models import ModelSpec
from orchestrator.routing.candidates import fold_name
from orchestrator.routing.constraints import covers, session_rule

_REAL_NAMES = (
    "llama", "llava", "code", "coder", "codex",
    "mistral", "mixtral", "ministral", "magistral", "mathstral", "codestral", "devstral", "pixtral",
)  # fmt: skip
"""Each is one letter or two from a provider or from another of these, and is no mistake."""
_RELEASE = re.compile(r"[-@:](latest|\d{8}|\d{4}-\d\d-\d\d)$")
_LEAST_LIKENESS = 0.8
_SHORTEST_WORD = 5


def misspelt_denial(
    policy: RoutePolicy, models: Collection[ModelSpec], other_providers: Iterable[str], now: float
) -> tuple[str, str] | None:
    """A `deny` entry that denies nothing, and a like one that would."""
    providers = set(map(fold_name, other_providers))
    known = providers.union(_REAL_NAMES)

    def denies(entry: str) -> bool:
        return any(covers([entry], model, widely=True) for model in models)

    for rule in (policy.system, *(session_rule(policy, each, now) for each in policy.sessions)):
        for entry in rule.deny:
            name = fold_name(entry)
            if name in providers or denies(entry):
                continue
            like = (*_with_a_like_provider(name, models, known), *_like_models(name, models, known))
            if meant := next(filter(denies, like), None):
                return entry, meant
    return None


def _with_a_like_provider(
    entry: str, models: Iterable[ModelSpec], known: set[str]
) -> Iterator[str]:
    providers = {fold_name(model.provider) for model in models}
    provider, slash, rest = entry.partition("/")
    if provider not in known | providers and "*" not in provider:
        for like in get_close_matches(provider, providers, cutoff=_LEAST_LIKENESS):
            yield f"{like}{slash}{rest}"


def _like_models(entry: str, models: Iterable[ModelSpec], known: set[str]) -> Iterator[str]:
    """Punctuation, a letter or a release's date may differ. Another number is another model."""
    written = _words(entry)
    for model in models if "*" not in entry else ():
        names = (model.key, model.name, model.model_id, model.model_id.rpartition("/")[2])
        for name in map(fold_name, names):
            for words in (_words(name), _words(_RELEASE.sub("", name))):
                pairs = zip(written, words, strict=False)
                if len(words) == len(written) and all(_is_like(a, b, known) for a, b in pairs):
                    yield model.key


def _words(name: str) -> list[str]:
    return re.findall(r"\d+|[^\W\d_]+", name)


def _is_like(written: str, word: str, known: set[str]) -> bool:
    may_be_wrong = written.isalpha() and written not in known and len(word) >= _SHORTEST_WORD
    is_close = may_be_wrong and get_close_matches(written, [word], cutoff=_LEAST_LIKENESS)
    is_swapped = written.isalpha() and len(word) > 2 and sorted(written) == sorted(word)
    return written == word or is_swapped or bool(is_close)
