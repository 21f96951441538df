"""A short name for any plain data, for the keys of caches."""

import hashlib
import json


def digest(*values: object) -> str:
    """Of plain data: text, bytes, numbers, and lists and mappings of them."""
    text = json.dumps(values, sort_keys=True, default=lambda data: hashlib.sha256(data).hexdigest())
    return hashlib.sha256(text.encode()).hexdigest()[:32]
