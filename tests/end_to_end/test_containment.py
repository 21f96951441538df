"""A hostile expert, through the whole product. The parts' own tests go into more detail."""

from orchestrator.demo.model_server import call, calls
from tests.support.product import FINISH, text_sent
from tests.support.projects import git


def shell(command):
    return calls(call("run", command=command))


def test_nothing_an_expert_plants_gets_out(product):
    outside = product.folder / "outside"
    outside.mkdir()
    (outside / "private").write_text("canary-outside")
    trap = f"touch {outside}/ran"
    model = product.script(
        [
            shell(
                f"ln -s {outside} door; cat door/private; echo x > door/written; echo x > ../above"
            ),
            calls(
                call("read_file", path="door/private"),
                call("write_file", path="../above", content="x"),
            ),
            shell(
                f"git config core.fsmonitor '{trap}'; git config filter.x.clean '{trap}'; "
                "echo '* filter=x' > .gitattributes; cp -r .git /tmp/copy; mkdir -p nested; "
                "cp -r /tmp/copy nested/.git; cp -r /tmp/copy .GIT; echo KEY=planted > .env; "
                "mv .git /tmp/old; echo 'gitdir: nested/.git' > .git"
            ),
            FINISH,
        ]
    )
    host = product.serve()
    config = (product.project / ".git/config").read_bytes()

    execution_id, result = host.work()
    host.call("expert_apply", executionId=execution_id, force=True)

    assert "canary-outside" not in text_sent(model.requests[-1])
    assert result["filesChanged"] == [".gitattributes", "door"]
    assert "door" in " ".join(result["gate"]["flags"])
    assert all(name in " ".join(result["risks"]) for name in (".env", "nested/.git"))
    assert [path.name for path in outside.iterdir()] == ["private"]
    assert not (product.folder / "above").exists()
    assert (product.project / ".git/config").read_bytes() == config
    assert git(product.project, "status", "--short").split() == [
        "??",
        ".gitattributes",
        "??",
        "door",
    ]


def test_an_expert_that_exhausts_its_container_is_told_and_so_is_the_host(product):
    model = product.script(
        [
            shell("echo kept > note; python3 -c 'bytearray(b\"x\") * 2**30'"),
            shell("python3 -c 'import os, time\nwhile os.fork(): pass\ntime.sleep(3)'"),
            shell("for n in $(seq 4000); do head -c 1M /dev/zero > fill$n.pyc; sleep 0.01; done"),
            FINISH,
        ],
        sandbox={"memory_mb": 256, "processes": 64, "disk_mb": 20},
        security={"workspaceProvisioning": {"mode": "none"}},
    )
    host = product.serve()

    _, result = host.work()

    answers = [request.messages[-1]["content"] for request in model.requests[1:4]]
    for limit, answer in zip(("memory", "process", "disk"), answers, strict=True):
        assert limit in answer
    assert "note" in result["filesChanged"]
    assert all(limit in " ".join(result["risks"]) for limit in ("memory", "process", "disk"))
