"""What is masked, and that every mask can be taken back."""

import base64
import json
import sys

import pytest

from orchestrator.demo.model_server import say
from orchestrator.domain.chat import ChatRequest, UserMessage
from orchestrator.experts.history import both_ends
from orchestrator.providers import masks, secret_scanner
from orchestrator.providers.masks import MASK, Masks
from sandbox_tools.processes import BoundedOutput
from tests.support.consulting import consult, only, open_consulting
from tests.support.file_tools import answer
from tests.support.projects import write_files
from tests.support.secrets import FILES, GITHUB, PASSWORD, TOKENS, private_key

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("name", TOKENS)
def test_a_token_is_masked_stably_and_restored(name):
    known = Masks()
    hidden = known.hide(FILES[name])
    assert MASK.sub("%s", hidden) == TOKENS[name][0]
    assert known.hide(hidden) == known.hide(FILES[name]) == hidden
    assert known.restore(hidden) == FILES[name]


def test_an_encoded_token_is_masked():
    encoded = base64.b64encode(f"token={GITHUB}".encode()).decode()
    known = Masks()
    hidden = known.hide(f"data: {encoded}\n")
    assert encoded[8:-8] not in hidden and known.restore(hidden) == f"data: {encoded}\n"


def test_a_password_stays_masked_out_of_its_address_unless_it_is_a_word():
    known = Masks()
    known.hide(FILES["db.py"] + "mysql://app:postgres@db.corp.io/x")
    assert MASK.sub("*", known.hide(f"{PASSWORD} on postgres")) == "* on postgres"


SHOWN = {
    "plain": lambda lines: "\n".join(lines),
    "crlf": lambda lines: "\r\n".join(lines),
    "numbered": lambda lines: "\n".join(f"{n}\t{line}" for n, line in enumerate(lines, 7)),
    "searched": lambda lines: "\n".join(f"my ci/key:{n}: {line}" for n, line in enumerate(lines)),
    "grep": lambda lines: "\n".join(f"./key:{line}" for line in lines),
    "diff": lambda lines: "\n".join(f"-{line}" for line in lines),
    "yaml": lambda lines: "\n".join(f"3\t    {line}" for line in lines),
    "source": lambda lines: "\n".join(f'    "{line}\\n" +' for line in lines),
    "json": lambda lines: json.dumps({"key": "\n".join(lines)}),
}


@pytest.mark.parametrize("form", SHOWN)
@pytest.mark.parametrize("page", [slice(None), slice(5), slice(5, 9), slice(-3, None), slice(8, 9)])
def test_no_line_of_a_private_key_is_left_in_any_page_of_it(form, page):
    for seed in range(20):
        body, key = private_key(seed, width=70 if seed % 2 else 64)
        shown, known = SHOWN[form](key.splitlines()[page]), Masks()
        hidden = known.hide(shown)
        assert not [line for line in body if line[2:] in hidden]
        assert hidden.count("\n") == shown.count("\n") and known.restore(hidden) == shown


def test_ordinary_code_is_left_alone():
    code = "\n".join(
        [
            "AbstractSingletonProxyFactoryBeanDefinitionParserDelegate,",
            "src/main/java/com/example/shop/checkout/PaymentController",
            "3f786850e387550fdab836ed7e6dc881de23001b",
            'if "-----BEGIN PRIVATE' + ' KEY-----" in text:',
            "    return load_private_key(text)",
            "url = f'postgres://{user}:{password}@{host}/db'",
        ]
    )
    assert Masks().hide(code) == code


@pytest.mark.parametrize("place", [280, 1_980])
def test_a_long_line_is_not_cut_inside_a_token(tmp_path, place):
    line = f"{'a ' * (place // 2)}'{GITHUB}' {'b ' * 2_000}"
    root = write_files(tmp_path, {"min.js": line})
    shown = answer(root, "read_file", path="min.js") + answer(root, "content_search", pattern="a")
    assert GITHUB[:12] not in Masks().hide(shown + both_ends(line, 490))


@pytest.mark.parametrize("limit", [120, 4_000])
def test_a_commands_output_is_not_cut_inside_a_token(limit):
    output = BoundedOutput(limit)
    output.add(f"{GITHUB}\n".encode().rjust(42) * 1_000)
    kept = Masks().hide(output.kept().decode())
    assert GITHUB[:8] not in kept and GITHUB[-8:] not in kept


async def test_each_text_is_scanned_once(tmp_path, monkeypatch):
    scanned = []

    def counted(text):
        scanned.append(text)
        return secret_scanner.find_secrets(text)

    monkeypatch.setattr(masks, "find_secrets", counted)
    async with open_consulting(tmp_path, [say("One."), say("Two.")]) as (consulting, server):
        model = consulting.services.pool.open(consulting.services.pool.configured().models[0])
        first, second = UserMessage(GITHUB), UserMessage("More.")
        await model.complete(ChatRequest("System.", [first]))
        await model.complete(ChatRequest("System.", [first, second]))
    assert sorted(scanned) == sorted([GITHUB, "System.", "More."])
    assert server.requests[0].messages == server.requests[1].messages[:2]


async def test_a_consultation_says_what_it_masked(tmp_path):
    reply, (request,) = await consult(tmp_path, [say("Fine.")], {"context": FILES["settings.py"]})
    assert GITHUB not in json.dumps([request.body, reply])
    assert "Masked for the model: github-pat in the task" in only(reply)["warnings"][0]


async def test_without_the_scanner_nothing_is_sent(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "kingfisher_sdk", None)
    secret_scanner._scanner.cache_clear()
    reply, requests = await consult(tmp_path, [say("Fine.")])
    assert not requests and "scanner did not load" in json.dumps(reply)


@pytest.mark.parametrize("password", [PASSWORD, "Xk2#9f@jw8Lq", "Xk$29f!jw8Lq", "Xk2/9f+jw8Lq"])
@pytest.mark.parametrize(
    "form",
    [
        "postgres://app:%s@db.corp.io/x",
        "postgresql+asyncpg://app:%s@db.corp.io/x",
        "url = 'mysql+pymysql://root:%s@10.0.0.5:3306/x' # ask a@corp.io",
        "sqlserver://app:%s@db.corp.io",
        "socks5://app:%s@[::1]:1080",
        "rtsp://:%s@camera/s",
        'sql.Open("mysql", "root:%s@tcp(db:3306)/x")',
        "jdbc:oracle:thin:app/%s@db:1521/x",
        "jdbc:postgresql://db/x?user=a&password=%s&ssl=true",
        "jdbc:sqlserver://db:1433;user=a@corp.io;password=%s;encrypt=true",
        "Server=db; Uid=a; Pwd=%s;",
        "host=db user=app password=%s dbname=x",
    ],
)
def test_the_password_of_any_address_is_masked(form, password):
    known = Masks()
    hidden = known.hide(form % password)
    assert MASK.sub("%s", hidden) == form
    assert known.restore(hidden) == form % password


@pytest.mark.parametrize(
    "template", ["{x}", "{settings.password}", "${X}", "$X", "%s", "%(x)s", "{{x}}", "#{x}", "<pw>"]
)
def test_a_template_for_a_password_is_left_alone(template):
    code = f"a+b://u:{template}@db/x u:{template}@tcp(db)/x db?password={template}&a=1"
    assert Masks().hide(code) == code


def test_an_address_without_a_password_is_left_alone():
    code = (
        "http://localhost:3000/@vite/client http://db:80?to=a@corp.io ssh://git@corp.io:a/b@v1 "
        "docker://node:18@sha256:0 connect(user=user, password=password)"
    )
    assert Masks().hide(code) == code


@pytest.mark.parametrize("word", ["shop_api", "oauth2-proxy", "my_long_service_name", "ShopApi2"])
def test_a_plain_password_does_not_mask_names_elsewhere(word):
    known = Masks()
    assert word not in known.hide(f"postgres://app:{word}@db.corp.io/x")
    assert known.hide(f"{word}/views.py") == f"{word}/views.py"
