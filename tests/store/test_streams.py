import json
import os
from dataclasses import replace

import pytest

from orchestrator.config.security import ObservabilitySettings
from orchestrator.domain.events import Event, EventKind
from orchestrator.domain.roles import Role
from orchestrator.store.streams import Recording, Stream, prune_streams, recording_warnings

CALL = Event(EventKind.TOOL_STARTED, tool="run", arguments='{"command": "make", "x": "ARGUMENT"}')
OUTPUT = Event(EventKind.TOOL_OUTPUT, tool="run", text="HEAD" + "." * 5_000 + "TAIL", ok=True)
WORDS = Event(EventKind.ASSISTANT_TEXT, text="NARRATION")
THOUGHT = Event(EventKind.ASSISTANT_TEXT, text="THOUGHT", reasoning=True)
FINAL = Event(EventKind.DELEGATION_FINAL, status="success")


@pytest.fixture
def record(tmp_path):
    def record(events, *, name="exec_1", environ=None, **settings):
        recording = Recording.for_role(Role.SCOUT, ObservabilitySettings(**settings), environ or {})
        stream = Stream(tmp_path, name, Role.SCOUT, recording, lambda t: t.replace("sk-1", "***"))
        for event in events:
            stream.write(replace(event, model="p/m"))
        return [json.loads(row) for row in (tmp_path / f"{name}.jsonl").read_text().splitlines()]

    return record


@pytest.mark.parametrize(
    ("settings", "recorded"),
    [
        ({}, ""),
        ({"redactToolArgs": False}, "make"),
        ({"recordReasoning": True}, ""),
        ({"contentStream": "assistant"}, "NARRATION"),
        ({"contentStream": "assistant", "recordReasoning": True}, "NARRATION THOUGHT"),
        (
            {"contentStream": "assistant", "environ": {"EXPERT_COUNCIL_REASONING": "1"}},
            "NARRATION THOUGHT",
        ),
        ({"contentStream": "assistant+tool-tail"}, "NARRATION TAIL"),
        ({"contentStream": "transcript"}, "NARRATION TAIL HEAD"),
        ({"contentStream": "transcript+args"}, "NARRATION TAIL HEAD make ARGUMENT"),
        ({"contentStream": "transcript", "contentByRole": {"scout": "assistant"}}, "NARRATION"),
        (
            {
                "contentByRole": {"scout": "assistant"},
                "environ": {"EXPERT_COUNCIL_CONTENT": "none"},
            },
            "",
        ),
        ({"environ": {"EXPERT_COUNCIL_CONTENT": "everything"}}, ""),
    ],
)
def test_each_dial_records_exactly_its_share(record, settings, recorded):
    written = str(record([CALL, OUTPUT, WORDS, THOUGHT], **settings))

    words = ("NARRATION", "THOUGHT", "TAIL", "HEAD", "make", "ARGUMENT")
    assert [word for word in words if word in written] == recorded.split()


def test_an_unknown_dial_is_named():
    assert "transcript+args" in recording_warnings({"EXPERT_COUNCIL_CONTENT": "everything"})[0]


def test_a_payload_is_cut_in_bytes_between_whole_characters(record):
    text = "漢😀" * 500

    (event,) = record(
        [Event(EventKind.ASSISTANT_TEXT, text=text)],
        contentStream="assistant",
        contentEventBytes=300,
    )

    head, tail = event["text"].split("\n…\n")
    assert len(event["text"].encode()) <= 300
    assert text.startswith(head) and text.endswith(tail)
    assert len((head + tail).encode()) + event["omittedBytes"] == len(text.encode())


@pytest.mark.parametrize("flood", [[OUTPUT] * 5, [CALL] * 3_000])
def test_a_full_stream_says_so_once_and_still_gets_its_ending(record, flood):
    kinds = [
        e["kind"]
        for e in record([*flood, FINAL], contentStream="transcript", contentFileBytes=12_000)
    ]

    assert kinds[-2:] == ["stream_truncated", "delegation_final"]
    assert kinds.count("stream_truncated") == 1


def test_a_full_folder_loses_finished_streams_and_never_a_live_one(record, tmp_path):
    settings = {"contentStream": "transcript", "contentTotalBytes": 12_000}
    record([OUTPUT], name="exec_live", **settings)
    record([OUTPUT, FINAL], name="exec_done", **settings)

    kinds = [event["kind"] for event in record([OUTPUT, OUTPUT], name="exec_new", **settings)]

    assert sorted(path.stem for path in tmp_path.glob("*.jsonl")) == ["exec_live", "exec_new"]
    assert kinds == ["tool_output", "stream_truncated"]


def test_streams_are_pruned_after_a_week(record, tmp_path):
    record([FINAL], name="exec_old")
    record([FINAL], name="exec_new")
    (tmp_path / "mine.jsonl").write_text("{}")
    for name in ("exec_old.jsonl", "mine.jsonl"):
        os.utime(tmp_path / name, (0, 0))

    prune_streams(tmp_path)

    assert sorted(path.stem for path in tmp_path.glob("*.jsonl")) == ["exec_new", "mine"]
