"""Secrets, through the whole product."""

import json

from orchestrator.demo.model_server import call, calls
from orchestrator.providers.masks import MASK
from tests.support.product import FINISH, FIX, KEY
from tests.support.projects import write_files
from tests.support.secrets import FILES, GITHUB, PASSWORD, TOKENS, private_key

BODY, PRIVATE_KEY = private_key()
VALUES = [*(token for _, token in TOKENS.values()), *BODY, KEY]
PLANTED = FILES | {"deploy_key": PRIVATE_KEY, "notes.txt": f"key {KEY}\n"}


def leaked(*things):
    text = json.dumps(things)
    return [value for value in VALUES if value in text]


def test_a_reader_gets_no_secret_and_the_result_says_so(product):
    marks = {".gitignore": "*.log\n", ".gitattributes": "prod.yml filter=git-crypt\n"}
    others = {"prod.yml": "canary", "other.log": "canary", "named.log": "the named log"}
    write_files(product.project, PLANTED | marks | others)
    reads = [call("read_file", path=path) for path in (*others, *PLANTED)]
    page = call("read_file", path="deploy_key", offset=5, limit=3)
    model = product.script([calls(page, call("content_search", pattern="."), *reads), FINISH])

    result = product.json("delegate", "scout", "Explain named.log.")

    sent = [request.body for request in model.requests]
    assert not leaked(sent, result)
    assert "the named log" in str(sent) and "canary" not in str(sent)
    risks = " ".join(result["risks"])
    assert "prod.yml (marked secret" in risks and "other.log (ignored" in risks
    assert "Masked for the model" in risks


def test_a_mask_becomes_the_real_value_only_in_a_file_that_held_it(product):
    write_files(product.project, PLANTED | {".cursorignore": "pay.csv\n", "pay.csv": "canary"})
    shown = ("settings.py", "db.py", "deploy_key", "notes.txt")

    def rewrite(request):
        settings, db, key, notes = (message["content"] for message in request.messages[-4:])
        (mask,) = MASK.findall(settings)
        key = key[key.index("-----BEGIN") : key.rindex("-----") + 5]
        return calls(
            call("edit_file", path="settings.py", old=f"'{mask}'", new=f'"{mask}"'),
            call("write_file", path="db.py", content=f"P = '{MASK.findall(db)[0]}'\n"),
            call("write_file", path="notes.txt", content=MASK.findall(notes)[0]),
            call("write_file", path="compose.yml", content=mask[:-1]),
            call("write_file", path="./deploy_key", content=f"# Deploy\n{key}\n"),
            call("write_file", path=".env.example", content=f"TOKEN={mask}"),
            call("edit_file", path="modules", old="url", new=mask),
            call("run", command=f"echo {mask} > copied"),
            call("run", command="cat deploy_key db.py pay.csv"),
        )

    cats = calls(*(call("run", command=f"cat {path}") for path in shown))
    model = product.script([cats, rewrite, FIX, FINISH])
    host = product.serve()

    execution_id, result = host.work()
    full = host.call("expert_result", executionId=execution_id, includeDiff=True, detail="full")
    host.call("expert_apply", executionId=execution_id, force=True)

    sent = [request.body for request in model.requests]
    assert not leaked(sent, result, full) and "canary" not in str(sent)
    expected = {
        "settings.py": f'GITHUB_TOKEN = "{GITHUB}"\n',
        "db.py": f"P = '{PASSWORD}'\n",
        "notes.txt": KEY,
        "deploy_key": f"# Deploy\n{PRIVATE_KEY}",
        "modules": FILES["modules"],
        "compose.yml": FILES["compose.yml"],
    }
    assert {path: (product.project / path).read_text() for path in expected} == expected
    assert not any((product.project / path).exists() for path in (".env.example", "copied"))
    assert "Masked for the model" in " ".join(result["risks"])
