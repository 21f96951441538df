"""What holds for any models, policy, history and run of failures."""

from dataclasses import replace

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from orchestrator.config.compositions import Composition
from orchestrator.config.route_policy import RoutePolicy, Rule
from orchestrator.config.settings import Settings
from orchestrator.domain.errors import ProviderFault, UsageError
from orchestrator.domain.experience import Marker, MarkerKind, Record, TokensUsed
from orchestrator.domain.requests import CostPolicy
from orchestrator.domain.results import FailureType
from orchestrator.domain.roles import Role
from orchestrator.routing.candidates import describe
from orchestrator.routing.constraints import Constraints
from orchestrator.routing.escalation import next_step
from orchestrator.routing.router import Router
from tests.support.routing import failed, model, outage

untimed = settings(deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))

PROVIDERS = ["a", "b", "c"]
KEYS = [f"{provider}/{name}" for provider in PROVIDERS for name in ("x", "v/y", "z")]
keys = st.sampled_from(KEYS)
counts = st.integers(0, 500)


def few(elements, most=2):
    return st.lists(elements, max_size=most)


entries = st.sampled_from(KEYS + PROVIDERS)
rules = st.builds(Rule, allow=st.just([]) | few(entries, 6), deny=few(entries))
records = st.builds(
    Record,
    model=keys,
    after=few(keys, 9).map(tuple),
    confirmed=counts,
    claimed=counts,
    failed=counts,
    priced=st.integers(1, 50),
    cost_usd=st.just(0) | st.floats(1e-6, 100),
)
failures = st.lists(st.sampled_from([*FailureType, *ProviderFault]), min_size=12, max_size=12)


@st.composite
def routers(draw):
    role = draw(st.sampled_from([*Role, *[Role.WORKER] * 6]))
    prices = st.none() | st.just(0) | st.floats(0.001, 500)
    models = [model(key, draw(prices)) for key in KEYS]
    profiles = {key: {"coding": draw(st.floats(0, 10))} for key in draw(few(keys, 5))}
    profiles |= {key: {"disabled": True} for key in draw(few(keys))}
    retry = {
        "maxAttempts": draw(st.integers(1, 10)),
        "maxEscalations": draw(st.integers(0, 4)),
        "correctedRetriesPerModel": draw(st.integers(0, 2)),
    }
    config = Settings.model_validate({"profiles": {"models": profiles}, "retry": retry})
    constraints = Constraints(
        policy=RoutePolicy(system=draw(rules)),
        session_rule=draw(rules),
        composition=Composition(name="roster", roles={role: draw(st.just([]) | few(keys, 6))}),
        markers=tuple(Marker(key, MarkerKind.UNAVAILABLE, 0) for key in draw(few(keys))),
        tokens_used=dict.fromkeys(draw(few(st.sampled_from(PROVIDERS), 1)), TokensUsed(1e9, 1e9)),
    )
    return Router(
        settings=config,
        candidates=[describe(spec, config, None) for spec in models],
        role=role,
        policy=draw(st.sampled_from(CostPolicy)),
        has_success_check=draw(st.booleans()),
        constraints=constraints,
        records=draw(few(records, 6)),
        pin=draw(st.sampled_from([None] * 30 + KEYS)),
    )


def rounds(router, kinds, candidates=1):
    """The choices of a run in which everything fails."""
    try:
        played = [router.choose_models(candidates)]
    except UsageError:
        return []
    attempts = []
    for number, kind in enumerate(kinds, 1):
        for choice in played[-1]:
            if isinstance(kind, ProviderFault):
                attempts.append(outage(choice.model, kind, number))
            else:
                attempts.append(failed(choice.model, number, kind))
        step = next_step(router, attempts)
        if step.action == "stop":
            break
        played.append((step.choice,))
    return played


def allowed(router):
    constraints = router.constraints
    pool = [seat.model for seat in constraints.composition.roles[router.role]]
    profiles = router.settings.profiles.models
    for key in KEYS:
        names = {key, key[0]}
        if (
            all(
                not names & set(rule.deny) and (not rule.allow or names & set(rule.allow))
                for rule in (constraints.policy.system, constraints.session_rule)
            )
            and (not pool or key in pool)
            and key not in [marker.model for marker in constraints.markers]
            and key[0] not in constraints.tokens_used
            and not (key in profiles and profiles[key].disabled)
            and router.pin in (None, key)
        ):
            yield key


@untimed
@given(routers(), failures, st.integers(1, 4))
def test_no_excluded_model_is_ever_chosen_and_any_other_will_do(router, kinds, candidates):
    played = rounds(router, kinds, 1 if router.pin else candidates)
    chosen = {choice.model.key for choices in played for choice in choices if choice.reason}
    assert chosen <= set(allowed(router))
    assert bool(chosen) == bool(set(allowed(router)))


@untimed
@given(routers(), keys, st.booleans())
def test_deny_wins_over_allow_a_composition_and_a_pin(router, key, by_session):
    allow, deny = Rule(allow=[key]), Rule(allow=[key], deny=[key])
    system, session = (allow, deny) if by_session else (deny, allow)
    roster = Composition(name="roster", roles={router.role: [key]})
    constraints = Constraints(
        policy=RoutePolicy(system=system), session_rule=session, composition=roster
    )
    for pin in (None, key):
        assert rounds(replace(router, constraints=constraints, pin=pin), []) == []


@untimed
@given(routers(), st.lists(st.sampled_from(["test_failure", "timeout"]), min_size=12, max_size=12))
def test_attempts_escalations_and_retries_are_bounded(router, kinds):
    router = replace(router, constraints=Constraints())
    retry = router.settings.retry
    tried = [choice.model.key for (choice,) in rounds(router, map(FailureType, kinds))]
    assert len(tried) <= retry.max_attempts
    assert len(set(tried)) <= 1 + retry.max_escalations
    assert all(tried.count(key) <= 1 + retry.corrected_retries_per_model for key in tried)


@untimed
@given(routers(), failures)
def test_equal_input_gives_equal_output_in_any_order_of_models(router, kinds):
    router = replace(router, constraints=Constraints())
    turned = replace(router, candidates=router.candidates[::-1])
    assert rounds(router, kinds) == rounds(turned, kinds)


@untimed
@given(
    st.just(0) | st.floats(0.01, 10),
    st.floats(1.05, 1_000),
    st.integers(4, 10),
    st.sampled_from([Role.WORKER, Role.DEBUGGER]),
)
def test_of_two_equal_new_models_the_cheaper_writes_first_under_a_gate(price, ratio, score, role):
    models = [model("a/dear", (price or 1) * ratio), model("b/cheap", price)]
    profile = dict.fromkeys(["coding", "debugging", "toolReliability", "bashReliability"], score)
    config = Settings.model_validate({"profiles": {"models": {m.key: profile for m in models}}})
    candidates = [describe(spec, config, None) for spec in models]
    router = Router(
        settings=config,
        candidates=candidates,
        role=role,
        policy=CostPolicy.BALANCED,
        has_success_check=True,
    )
    played = rounds(router, [FailureType.TEST_FAILURE] * 3)
    assert [choice.model.key for (choice,) in played] == ["b/cheap", "b/cheap", "a/dear"]
