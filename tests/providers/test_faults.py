import socket
import threading
from datetime import UTC, datetime, timedelta, timezone
from email.utils import format_datetime

import anyio
import pytest
from anyio import to_thread

from orchestrator.demo.model_server import fail, hang, raw, say
from orchestrator.domain.errors import ProviderError
from tests.support.conversations import KEY, NOW, ask, error

pytestmark = pytest.mark.anyio

PAGE = "<html><style>p {}</style><h1>Bad&nbsp;gateway</h1></html>"


def google(status, message, quota):
    details = [{"violations": [{"quotaId": quota}]}]
    return [error(message, code=status, status="RESOURCE_EXHAUSTED", details=details)]


def billing(code):
    return error("Pay up.", type="insufficient_quota", code=code)


async def failure_of(model, **options):
    with pytest.raises(ProviderError) as raised:
        await model.complete(ask(**options))
    return raised.value


@pytest.mark.parametrize(
    ("quirks", "status", "body", "fault", "requests"),
    [
        (None, 429, error("Slow.", code="rate_limit_exceeded"), "throttled", 3),
        (None, 429, error("Slow.", code="slow_down"), "throttled", 3),
        (None, 429, error("Tokens per minute.", code="insufficient_quota"), "throttled", 3),
        (None, 429, billing("insufficient_quota"), "out-of-quota", 1),
        (None, 429, billing("project_spend_limit_exceeded"), "out-of-quota", 1),
        (None, 429, error("Your plan quota is exhausted."), "out-of-quota", 1),
        (None, 402, error("Insufficient Balance"), "out-of-quota", 1),
        (None, 400, error("Your credit balance is too low."), "out-of-quota", 1),
        (None, 429, google(429, "You exceeded your quota.", "RequestsPerMinute"), "throttled", 3),
        (None, 429, google(429, "You exceeded your quota.", "RequestsPerDay"), "out-of-quota", 1),
        ("dashscope", 429, billing("insufficient_quota"), "throttled", 3),
        ("dashscope", 429, error("week allocated quota", code="throttling"), "out-of-quota", 1),
        ("dashscope", 429, error("usage allocated quota", code="throttling"), "throttled", 3),
        ("zai", 429, error("余额不足", code="1113"), "out-of-quota", 1),
        ("zai", 429, error("Later.", code="1310"), "out-of-quota", 1),
        (None, 403, error("You have used all available credits."), "out-of-quota", 1),
        (None, 400, error("Access denied.", code="Arrearage"), "out-of-quota", 1),
        (None, 403, error("No.", code="AllocationQuota.FreeTierOnly"), "out-of-quota", 1),
        (None, 400, error("n_keep (11378) >= n_ctx (4096)"), "context-overflow", 1),
        (None, 401, error("No."), "bad-key", 1),
        (None, 403, error("Forbidden."), "bad-key", 1),
        (None, 400, [error("API key not valid.", code=400)], "bad-key", 1),
        (None, 403, error("Your input was flagged by moderation."), "refused", 1),
        (None, 404, error("No endpoints found for author/x."), "dead-model", 1),
        (None, 400, error("Gone.", code="model_decommissioned"), "dead-model", 1),
        (None, 400, error("Too long.", code="context_length_exceeded"), "context-overflow", 1),
        (
            None,
            400,
            error("No.", code=400, type="exceed_context_size_error"),
            "context-overflow",
            1,
        ),
        (None, 200, error("prompt is too long", code=400), "context-overflow", 1),
        ("groq", 413, error("Too large (TPM).", code="rate_limit_exceeded"), "context-overflow", 1),
        (None, 400, error("gemma does not support tools"), "no-tool-support", 1),
        (None, 400, {"message": "requires --enable-auto-tool-choice"}, "no-tool-support", 1),
        (None, 404, error("No endpoints found that support tool use."), "no-tool-support", 1),
        ("groq", 400, error("Failed.", code="tool_use_failed"), "malformed-call", 3),
        (None, 400, {"error": "Just no."}, "refused", 1),
        (None, 200, error("Upstream is busy.", code=429), "throttled", 3),
        (None, 200, {"choices": [{"message": {}, **error("Died.", code=502)}]}, "transport", 3),
        (None, 200, {"choices": []}, "transport", 3),
        (None, 200, [1, 2], "transport", 3),
        (None, 200, PAGE, "transport", 3),
        (None, 200, " \n", "transport", 3),
        (None, 502, PAGE, "transport", 3),
        (None, 503, b"\xff\xfe", "transport", 3),
    ],
)
async def test_only_transient_faults_are_retried(connect, quirks, status, body, fault, requests):
    model, server = connect(lambda _: raw(body, status, NOW), quirks)
    failure = await failure_of(model)
    assert (failure.fault, failure.requests, len(server.requests)) == (fault, requests, requests)


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (401, error(f"Bad key {KEY}."), "HTTP 401: Bad key [redacted]."),
        (400, [error("In an array.")], "HTTP 400: In an array."),
        (400, {"detail": "Unwrapped."}, "HTTP 400: Unwrapped."),
        (400, error("Failed", metadata={"raw": "the cause"}), "HTTP 400: Failed: the cause"),
        (502, PAGE, "HTTP 502: Bad gateway"),
        (400, error("two\nlines\x1b[2J"), "HTTP 400: two lines\ufffd[2J"),
        (400, error("x" * 776 + KEY + "y" * 99), "HTTP 400: " + "x" * 776 + "[redacte…[cut]"),
    ],
)
async def test_the_providers_own_words_reach_the_caller(connect, status, body, message):
    model, _ = connect(lambda _: raw(body, status, NOW))
    assert str(await failure_of(model)) == message


@pytest.mark.parametrize(
    ("body", "is_its_own"),
    [
        (google(429, "Quota exceeded.", "GenerateRequestsPerDayPerProjectPerModel"), True),
        (error("Quota exceeded, limit: 0, model: big-3.1-pro"), True),
        (error("Tokens per day on `maker/big-3.1-pro` are used."), True),
        (billing("insufficient_quota"), False),
    ],
)
async def test_a_quota_may_be_one_models_own(connect, body, is_its_own):
    model, _ = connect([fail(429, body)], model_id="maker/big-3.1-pro")
    failure = await failure_of(model)
    assert (failure.fault, failure.about_one_model) == ("out-of-quota", is_its_own)


async def test_one_throttle_is_waited_out(connect):
    model, _ = connect([fail(429, "Slow.", {"retry-after-ms": "1200"}), say("ok")])
    started = anyio.current_time()
    assert (await model.complete(ask())).usage.requests == 2
    assert anyio.current_time() - started >= 1.2


async def test_no_retry_begins_that_would_pass_the_deadline(connect):
    model, server = connect([fail(429, "Slow.", {"retry-after": "50"})])
    failure = await failure_of(model, seconds_left=40)
    assert (failure.fault, failure.retry_after, len(server.requests)) == ("throttled", 50, 1)


async def test_a_long_wait_is_left_to_the_caller(connect):
    date = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    model, server = connect([fail(429, "Slow.", {"retry-after": date})])
    assert (await failure_of(model, seconds_left=9000)).retry_after == pytest.approx(3600, abs=300)
    assert len(server.requests) == 1


async def test_a_reset_in_beijing_time_becomes_a_delay(connect):
    reset = datetime.now(timezone(timedelta(hours=8))) + timedelta(hours=2)
    model, _ = connect([fail(429, error(f"Resets at {reset:%F %T}", code="1308"))], "zai")
    assert (await failure_of(model)).retry_after == pytest.approx(7200, abs=300)


async def test_a_silent_server_meets_the_deadline(connect):
    model, _ = connect([hang()])
    failure = await failure_of(model, seconds_left=0.1)
    assert (failure.fault, failure.requests) == ("hung", 1)


async def test_cancelling_drops_the_request(connect):
    arrived = threading.Event()
    model, server = connect([lambda _: arrived.set() or hang()])
    async with anyio.create_task_group() as group:
        group.start_soon(model.complete, ask())
        assert await to_thread.run_sync(arrived.wait, 60)
        group.cancel_scope.cancel()
    assert await to_thread.run_sync(server.requests[0].hung_up.wait, 60)
    assert len(server.requests) == 1


async def test_an_endpoint_that_is_down_is_named_without_its_secrets(make_pool):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unheard.getsockname()[1]}"
        entry = {"base_url": f"http://me:secret@{host}/v1?token=secret", "api_key": "none"}
        pool = make_pool(models=[{"name": "M", "provider": "custom", "model_id": "m", **entry}])
        spec = pool.configured().models[0]
        failure = await failure_of(pool.open(spec))
    assert (failure.fault, failure.requests) == ("transport", 3)
    assert f"http://{host}/v1 " in str(failure)
    assert "secret" not in f"{failure} {spec}"
