import json
import socket
import threading
import tracemalloc
import zlib
from itertools import chain, repeat

import anyio
import psutil
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from orchestrator.demo.exchanges import Stream, event
from orchestrator.demo.model_server import call, calls, fail, hang, raw, say
from orchestrator.domain.errors import ProviderError
from orchestrator.domain.models import ModelSpec
from orchestrator.providers import model as remote
from orchestrator.providers.faults import Failure
from orchestrator.providers.formats import chat_completions, messages, responses
from orchestrator.providers.formats.streams import ReplyStream
from tests.support.conversations import READ_FILE, ask, completion, error

pytestmark = pytest.mark.anyio

SPEC = ModelSpec("p/m", "M", "p", "m", "p")
FORMATS = pytest.mark.parametrize(
    ("quirks", "model_id"), [(None, "m"), ("openai", "gpt-5.6"), ("anthropic", "m")]
)
TURN = calls(call("read_file", path="é.py"), text="Reading.", reasoning="Let me see.")


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr(remote, "_BACKOFF", lambda _: 0)


def chunk(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


def piece(arguments, name=None, **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def assembled(*events):
    stream = ReplyStream()
    for data in events:
        assert stream.add("message", data if isinstance(data, str) else json.dumps(data)) is None
    return chat_completions.decode(stream.body(), SPEC).message


def cut(pieces):
    yield from pieces
    raise ConnectionResetError


@FORMATS
async def test_a_stream_gives_the_reply_its_usage_and_the_activity(connect, quirks, model_id):
    model, server = connect([TURN], quirks, model_id)
    heard = []
    reply = await model.complete(ask(tools=[READ_FILE], on_activity=heard.append))
    message = reply.message
    assert (message.reasoning, message.text) == ("Let me see.", "Reading.")
    assert json.loads(message.tool_calls[0].arguments) == {"path": "é.py"}
    assert (reply.usage.input_tokens, reply.usage.estimated) == (
        server.requests[0].size // 4,
        False,
    )
    assert heard == ["thinking", "writing"]


@FORMATS
@pytest.mark.parametrize("ending", [cut, iter])
async def test_a_stream_cut_anywhere_is_retried_and_paid_for(connect, quirks, model_id, ending):
    def half(request):
        pieces = list(server.render(calls(call("read_file", path="cut")), request).pieces)
        return Stream(ending(pieces[:kept]))

    prices = {"input_cost_per_1m": 1, "output_cost_per_1m": 1}
    model, server = connect([half, TURN] * 4, quirks, model_id, **prices)
    for kept in range(1, 5):  # noqa: B007
        reply = await model.complete(ask(tools=[READ_FILE]))
        assert "cut" not in reply.message.tool_calls[0].arguments
        used = reply.usage
        assert used.requests == 2 and used.input_tokens > server.requests[-1].size / 4 * 1.9
        assert used.cost_usd == pytest.approx((used.input_tokens + used.output_tokens) / 1e6)


async def test_streams_that_all_break_are_still_paid_for(connect):
    model, _ = connect(lambda _: Stream(cut([event(chunk(content="x" * 400))])))
    with pytest.raises(ProviderError, match="broke off"):
        await model.complete(ask())
    assert model.unanswered().output_tokens == 300


async def test_a_broken_stream_that_told_its_prompts_tokens_is_charged_for_those(connect):
    tokens = {"input_tokens": 5, "cache_read_input_tokens": 9_000, "output_tokens": 1}
    start = event({"type": "message_start", "message": {"usage": tokens}})
    model, _ = connect([Stream(cut([start])), say("ok")], "anthropic")
    usage = (await model.complete(ask())).usage
    assert usage.cache_read_tokens == 9_000 < usage.input_tokens and usage.estimated


@pytest.mark.parametrize(
    "events",
    [
        [piece('{"path": "a', "read_file", index=0), "[DONE]"],
        [piece('{"path": "', "read_file", index=0), '{"choi', piece('a"}'), chunk("tool_calls")],
        [chunk(content="Half an ans")],
    ],
)
def test_a_reply_with_a_part_missing_is_no_reply(events):
    with pytest.raises(Failure, match="ended early"):
        assembled(*events)


A, B = '{"path": "a"}', '{"path": "b"}'


@pytest.mark.parametrize(
    "pieces",
    [
        [piece(A, "f"), piece(B, "f")],
        [piece(A, "f", index=0, id="1"), piece(B, "f", index=0, id="2")],
        [piece(A[:5], "f", id="1"), piece(A[5:]), piece(B[:5], "f", id="2"), piece(B[5:])],
        [
            piece(A[:5], "f", index=0, id="1"),
            piece(A[5:], "f", index=0, id="1"),
            piece(B, "f", index=1),
        ],
        [piece(A[:5], "f", index=0), piece(B, "f", index=1), piece(A[5:], index=0)],
        [piece(json.loads(A), "f", index=0, id=""), piece(json.loads(B), "f", index=0, id="")],
    ],
)
def test_calls_are_told_apart_however_they_are_numbered(pieces):
    made = assembled(*pieces, chunk("stop")).tool_calls
    assert [(call.name, call.arguments) for call in made] == [("f", A), ("f", B)]


def test_reasoning_and_signatures_are_put_together_for_sending_back():
    def detail(**fields):
        return {"type": "reasoning.text", "format": "claude", "index": 0, **fields}

    sealed, signed = {"type": "reasoning.encrypted", "data": "x"}, {"google": {"signature": "s"}}
    details = [detail(text="Let "), detail(text="me"), detail(signature="s"), sealed]
    message = assembled(
        *(chunk(reasoning_details=[each]) for each in details),
        chunk(content="\ud83d"),
        chunk(content="\ude00"),
        piece(A, "f", extra_content=signed),
        "[DONE]",
    )
    whole = [detail(text="Let me", signature="s"), sealed]
    assert message.replay.fields == {"reasoning_details": whole, "signatures": [signed]}
    assert message.text == "😀"


WHOLE = [chunk(content="é"), chunk("stop")]
EVENTS = b"".join(map(event, WHOLE))


@pytest.mark.parametrize(
    "answer",
    [
        completion("é"),
        Stream([b"\n\n", completion("é").body]),
        raw(EVENTS.rstrip()),
        raw(EVENTS.replace(b"\n\n", b"\n")),
        raw(b"\xef\xbb\xbf: waiting\r\n\r\n" + EVENTS.replace(b"\n", b"\r\n")),
        Stream([bytes([byte]) for byte in EVENTS.replace(b"\\u00e9", "é".encode())]),
    ],
)
async def test_the_bytes_decide_whether_it_is_a_stream(connect, answer):
    model, _ = connect([answer])
    assert (await model.complete(ask())).message.text == "é"


@pytest.mark.parametrize(
    ("refused", "said", "asked"),
    [
        ("stream", "Streaming is not supported with tools.", [True, None, None]),
        ("stream_options", "Unknown field: stream_options", [True, True, True]),
    ],
)
async def test_a_refusal_to_stream_is_met_once(connect, refused, said, asked):
    model, server = connect(lambda r: fail(400, said) if refused in r.body else say("ok"))
    for _ in range(2):
        await model.complete(ask())
    assert [request.body.get("stream") for request in server.requests] == asked


async def test_the_setting_overrules_what_is_learned(connect):
    model, server = connect([say("ok")], provider={"stream": False})
    await model.complete(ask())
    assert not {"stream", "stream_options"} & server.requests[0].body.keys()
    model, _ = connect([fail(400, "Cannot stream."), say("ok")], provider={"stream": True})
    with pytest.raises(ProviderError, match="Cannot stream"):
        await model.complete(ask())


@pytest.mark.parametrize(
    ("data", "fault"),
    [
        (error("Out of credit.", code=402), "out-of-quota"),
        ({"type": "error", **error("Busy.", type="overloaded_error")}, "transport"),
        ({"type": "error", "code": "rate_limit_exceeded", "message": "Slow."}, "throttled"),
        (
            {"type": "response.failed", "response": error("No.", code="context_length_exceeded")},
            "context-overflow",
        ),
    ],
)
async def test_an_error_inside_a_stream_is_classified(connect, data, fault):
    model, _ = connect(lambda _: Stream([event(chunk(content="So")), event(data)]))
    with pytest.raises(ProviderError) as raised:
        await model.complete(ask())
    assert raised.value.fault == fault


async def test_silence_ends_a_request(connect):
    def stalling():
        yield event(chunk(content="So"))
        released.wait(60)

    released = threading.Event()
    model, server = connect([Stream(stalling()), hang()], provider={"idle_timeout": 0.3})
    with pytest.raises(ProviderError, match="idle_timeout") as raised:
        await model.complete(ask())
    released.set()
    assert (raised.value.fault, len(server.requests)) == ("hung", 2)


async def test_a_stream_left_open_after_its_end_is_not_waited_for(connect):
    def lingering():
        yield EVENTS + event("[DONE]")
        released.wait(120)

    released = threading.Event()
    model, _ = connect([Stream(lingering())])
    with anyio.fail_after(60):
        assert (await model.complete(ask())).message.text == "é"
    released.set()


async def test_the_connection_is_reused_and_kept_alive(connect):
    model, server = connect([say("a"), say("b")])
    await model.complete(ask())
    (first,) = server._connections
    await model.complete(ask())
    assert server._connections == {first}
    (own,) = (c for c in psutil.Process().net_connections() if c.laddr == first.getpeername())
    with socket.fromfd(own.fd, own.family, own.type) as connection:
        assert connection.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)


BLOCK = b"x" * 100_000


def packed(status):
    packer = zlib.compressobj(1, wbits=31)
    body = b"".join(packer.compress(BLOCK) for _ in range(700)) + packer.flush()
    return raw(body, status, {"content-encoding": "gzip"})


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (lambda: Stream(chain([b'{"choices": "'], repeat(BLOCK))), "limit of 5 MB"),
        (lambda: Stream(chain([b"data: "], repeat(BLOCK))), "limit of 5 MB"),
        (lambda: Stream(repeat(event(chunk(content=BLOCK.decode())))), "limit of 5 MB"),
        (lambda: Stream(repeat(event(chunk(reasoning_details=[{}] * 999)))), "limit of 5 MB"),
        (lambda: packed(200), "limit of 5 MB"),
        (lambda: packed(400), "HTTP 400: xxx"),
    ],
    ids=["document", "event", "text", "parts", "compressed", "error"],
)
async def test_an_endless_reply_is_refused_in_little_memory(connect, answer, said):
    model, _ = connect([say("ok"), answer()])
    await model.complete(ask())
    tracemalloc.start()
    try:
        with pytest.raises(ProviderError, match=said):
            await model.complete(ask())
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


FIELDS = st.sampled_from(
    [
        *("choices", "delta", "content", "tool_calls", "function", "name", "arguments", "index"),
        *("id", "type", "text", "reasoning_details", "usage", "partial_json", "signature"),
    ]
)
ANY_JSON = st.recursive(
    st.none() | st.integers(0, 1) | st.sampled_from(["", "{", "tool_use", "reasoning.text"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(FIELDS, inner, max_size=3),
    max_leaves=8,
)


@settings(
    deadline=None, database=None, derandomize=True, suppress_health_check=[HealthCheck.too_slow]
)
@given(st.lists(st.dictionaries(FIELDS, ANY_JSON, max_size=4), min_size=1, max_size=3))
def test_events_of_any_shape_give_a_reply(parts):
    blocks = [{"type": "content_block_start", "content_block": parts[0]}]
    blocks += [{"type": "content_block_delta", "delta": part} for part in parts]
    items = [{"type": "response.output_item.done", "item": part} for part in parts]
    nested = [chunk(tool_calls=parts, reasoning_details=parts)]
    for wire, events in (
        (chat_completions, [*(chunk(**part) for part in parts), *nested, chunk("stop")]),
        (messages, [*blocks, {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}]),
        (responses, [*items, {"type": "response.completed"}]),
    ):
        stream = ReplyStream()
        for data in events:
            stream.add("message", json.dumps(data))
        assert isinstance(wire.decode(stream.body(), SPEC).message.text, str)
