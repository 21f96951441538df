"""Made-up secrets, built from pieces so that no scanner takes this repository for a leak."""

import base64
import random
import textwrap

GITHUB = "ghp_" + "Zk3Qv9LmT2xB7nWc5R" + "yH8dJa4FuE6sPo1GiK"
PASSWORD = "Xk29" + "fjw8" + "Lq"
TOKENS = {
    "settings.py": ("GITHUB_TOKEN = '%s'\n", GITHUB),
    "compose.yml": ("STRIPE_KEY: %s\n", "sk_" + "live_" + "51Hq8ZxT3mNb" + "7VcR2kLp9WdY"),
    "notes.ipynb": ('{"source": ["key = \'%s\'"]}\n', "AKIA" + "Q7ZT4MNB" + "2VCR6KLP"),
    "modules": ("url = https://bot:%s@git.corp.io/x\n", "glpat-" + "Zk3Qv9LmT2" + "xB7nWc5RyH"),
    ".yarnrc.yml": ("npmAuthToken: %s\n", "npm_" + "Lm2Zk3Qv9TxB7nWc5R" + "yH8dJa4FuE6sPo1GiK"),
    "db.py": ("# é\nURL = 'postgres://app:%s@db.corp.io/shop'\n", PASSWORD),
}
FILES = {name: form % token for name, (form, token) in TOKENS.items()}


def private_key(seed=0, width=64):
    """The lines of its body, and its whole text."""
    body = textwrap.wrap(base64.b64encode(random.Random(seed).randbytes(1_217)).decode(), width)
    begin, end = (f"-----{edge} RSA PRIVATE" + " KEY-----" for edge in ("BEGIN", "END"))
    return body, "\n".join([begin, *body, end, ""])
