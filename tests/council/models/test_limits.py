"""The route policy: allow and deny lists, token caps and slots."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from orchestrator.config.route_policy import Rule
from orchestrator.domain.chat import Usage
from orchestrator.domain.errors import BudgetExceeded, ConfigError, UsageError
from orchestrator.routing.constraints import forbidden
from tests.support.routing import CHEAP, DAY, DEAR, MIDDLING, failed, model, open_routing

__all__ = ["open_routing"]

DENY_CHEAP = json.dumps({"version": 1, "system": {"deny": ["a"], "note": "费用"}}, indent="\t")


@pytest.mark.parametrize("entry", ["a", "a/cheap", "Cheap", " A/Cheap ", "a/"])
def test_a_deny_entry_applies_from_the_next_call(open_routing, entry):
    routing = open_routing()
    assert routing.first().model == CHEAP
    routing.set_policy(system={"deny": [entry]})
    assert routing.first().model == DEAR


def test_a_wildcard_reaches_a_resellers_models_only_to_deny_them():
    resold = model("reseller/maker/large", name="maker/large")

    assert forbidden(resold, Rule(allow=["maker/*"]), Rule())
    assert forbidden(replace(resold, name="Mine"), Rule(deny=["maker/*"]), Rule())
    assert not forbidden(resold, Rule(allow=["reseller/maker/*"]), Rule())


def test_a_session_can_only_narrow(open_routing):
    routing = open_routing([CHEAP, MIDDLING, DEAR])
    sessions = {"narrow": {"allow": ["a", "c/dear"]}, "disjoint": {"allow": ["a"]}}
    routing.set_policy(system={"allow": ["b", "c"]}, sessions=sessions)
    assert routing.first().model == MIDDLING
    assert routing.first(session="narrow").model == DEAR
    assert routing.inspect("narrow")["routePolicy"]["effective"]["allow"] == ["c/dear"]
    with pytest.raises(UsageError, match="allow list"):
        routing.first(session="disjoint")


def test_a_dated_session_rule_lapses_after_thirty_days_with_a_warning(open_routing):
    routing = open_routing()
    routing.set_policy(sessions={"default": {"deny": ["a"], "updatedAt": "2026-03-04T12:00:00"}})
    assert routing.first().model == DEAR
    routing.now += 31 * DAY
    assert routing.first().model == CHEAP
    assert "lapsed" in routing.inspect("default")["warnings"][0]


def test_an_entry_that_matches_nothing_is_pointed_out(open_routing):
    routing = open_routing()
    routing.set_policy(system={"deny": ["a/retired"]})
    assert "match no model: a/retired" in routing.inspect("default")["warnings"][0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_policy_is_read_however_an_editor_saved_it(open_routing, encoding, newline):
    routing = open_routing()
    text = DENY_CHEAP.replace("\\u8d39\\u7528", "费用") + "\n"
    routing.paths.route_policy.write_text(text, encoding=encoding, newline=newline)
    assert routing.first().model == DEAR


@pytest.mark.parametrize(
    ("text", "where"),
    [
        ('{\n"system": {"deny": ["a",]}}', "line 2"),
        ('{"system": {"denied": ["a"]}}', "system: unknown key 'denied'.*'deny'"),
        ('{"system": {"deny": "a"}}', r"system\.deny"),
        ('{"system": {"deny": ["a"], "deny": []}}', "twice"),
        ('{"version": 2}', "version"),
        ('{"providers": {"a": {"dailyTokenCap": 0}}}', r"providers\.a"),
        ("[]", "keys with values"),
    ],
)
def test_a_corrupt_policy_refuses_routing_and_says_where(open_routing, text, where):
    routing = open_routing()
    routing.paths.route_policy.write_text(text)
    for route in (routing.first, routing.council):
        with pytest.raises(ConfigError, match=rf"route-policy\.json.*{where}"):
            route()
    assert "route-policy.json" in routing.inspect("default")["routePolicy"]["error"]
    assert routing.after(failed(CHEAP)).action == "stop"
    assert len(routing.provider_slots()) == 2


def test_a_link_to_a_policy_that_is_gone_does_not_lift_it(open_routing, tmp_path):
    routing = open_routing()
    routing.paths.route_policy.symlink_to(tmp_path / "unmounted" / "policy.json")
    with pytest.raises(ConfigError, match="Cannot read"):
        routing.first()


def test_running_work_keeps_the_last_good_caps_while_the_file_is_broken(open_routing):
    routing = open_routing()
    routing.set_policy(providers={"a": {"dailyTokenCap": 100}})
    routing.first()
    routing.paths.route_policy.write_text("{")
    routing.check_caps(CHEAP)
    routing.spend(CHEAP, 100)
    with pytest.raises(BudgetExceeded, match="dailyTokenCap of 100"):
        routing.check_caps(CHEAP)


def test_tokens_are_weighted_by_the_multiplier_and_cached_ones_are_free(open_routing):
    routing = open_routing(billing={"providers": {"a": {"costMultiplier": 2}}})
    usage = Usage(1_000, 50, cache_read_tokens=600, cache_write_tokens=100)
    routing.charge(CHEAP, usage)
    limits = routing.inspect("default")["providerLimits"][0]
    assert (limits["usedToday"], limits["remainingDaily"]) == (700, 20_000_000 - 700)


@pytest.mark.parametrize(("cap", "days_held"), [("dailyTokenCap", 0), ("weeklyTokenCap", 4)])
def test_a_cap_holds_the_whole_provider_until_its_utc_boundary(open_routing, cap, days_held):
    sibling = model("a/sibling", 0.2)
    routing = open_routing([CHEAP, sibling, DEAR])
    routing.set_policy(providers={"a": {cap: 100}})
    routing.spend(CHEAP, 100)
    routing.now += (days_held + 0.5) * DAY - 1
    assert routing.first().model == DEAR
    with pytest.raises(BudgetExceeded, match=cap):
        routing.check_caps(sibling)
    routing.now += 1
    assert routing.first().model == CHEAP


def test_a_full_provider_is_queued_for_and_not_routed_around(open_routing):
    routing = open_routing()
    routing.set_policy(providers={"a": {"maxConcurrency": 1}, "c": {"maxConcurrency": 0}})
    assert routing.reserve_slot("one", CHEAP)
    assert routing.reserve_slot("one", CHEAP)
    assert not routing.reserve_slot("two", CHEAP)
    assert all(routing.reserve_slot(f"dear_{n}", DEAR) for n in range(9))
    assert routing.first().model == CHEAP
    full = {"provider": "a", "inFlight": 1, "maxConcurrency": 1, "remaining": 0}
    assert full in routing.provider_slots()
    routing.release_slot("one")
    assert routing.reserve_slot("two", CHEAP)


RIVAL = """
import os, sys
from pathlib import Path
from tests.support.routing import CHEAP, RoutingFixture

routing = RoutingFixture(Path(sys.argv[1]))
print("ready", flush=True)
input()
won = 0
for n in range(25):
    won += routing.reserve_slot(f"{os.getpid()}_{n}", CHEAP)
    routing.spend(CHEAP, 2)
print(won, flush=True)
input()
"""


def test_two_processes_share_the_caps_and_slots_and_a_dead_ones_slots_lapse(open_routing):
    routing = open_routing()
    routing.set_policy(providers={"a": {"maxConcurrency": 7, "dailyTokenCap": 100}})
    command = [sys.executable, "-c", RIVAL, str(routing.paths.data)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    root = Path(__file__).parents[3]
    with (
        subprocess.Popen(command, cwd=root, **pipes) as one,
        subprocess.Popen(command, cwd=root, **pipes) as two,
    ):
        assert [rival.stdout.readline() for rival in (one, two)] == ["ready\n"] * 2
        for rival in (one, two):
            print(file=rival.stdin, flush=True)
        assert sum(int(rival.stdout.readline()) for rival in (one, two)) == 7
        assert not routing.reserve_slot("mine", CHEAP)
        one.kill()
        two.kill()
    assert routing.inspect("default")["providerLimits"][0]["usedToday"] == 100
    with pytest.raises(BudgetExceeded):
        routing.check_caps(CHEAP)
    assert routing.provider_slots()[0]["inFlight"] == 0
    assert routing.reserve_slot("mine", CHEAP)
