"""How often the gate passes a wrong patch: as measured, and as the user's undos show."""

from orchestrator.domain.experience import GateRecord

_PRIOR_PATCHES = 10
"""How many of the user's patches weigh as much as the measured rate."""


def false_pass_rate(measured: float, record: GateRecord) -> float:
    """The share of wrong patches that pass.

    It is never below `measured`: a patch that stays applied may be wrong and not yet noticed.
    """
    # Only a patch that the user took can be found wrong, so those stand for all that passed.
    share_wrong = record.found_wrong / min(record.taken + _PRIOR_PATCHES, record.passed or 1)
    slipped = record.passed * share_wrong
    seen = (slipped + measured * _PRIOR_PATCHES) / (slipped + record.caught + _PRIOR_PATCHES)
    return max(seen, measured)
