"""What all processes must agree on about providers: markers, tokens used and running experts."""

from collections import Counter
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime

from orchestrator.domain.experience import Marker, MarkerKind, TokensUsed
from orchestrator.store.database import Database
from orchestrator.store.owners import Owners


class Accounts:
    """Reads and writes the state of providers' accounts."""

    def __init__(self, database: Database, owners: Owners) -> None:
        self._database = database
        self._owners = owners

    def mark(self, markers: Iterable[Marker]) -> None:
        with self._database.transaction() as connection:
            connection.executemany(
                "INSERT INTO markers VALUES (?, ?, ?, ?)"
                " ON CONFLICT DO UPDATE SET until = max(until, excluded.until)",
                [(marker.model, marker.kind, marker.until, marker.access) for marker in markers],
            )

    def markers(self, now: float) -> tuple[Marker, ...]:
        """The longest-lived first. A kind that only a newer release knows is left out."""
        rows = self._database.query(
            "SELECT * FROM markers WHERE until > ? ORDER BY until DESC, model", (now,)
        )
        known = set(MarkerKind)
        return tuple(Marker(m, MarkerKind(kind), *rest) for m, kind, *rest in rows if kind in known)

    def unmark(self, matches: Callable[[str], bool], now: float) -> list[str]:
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM markers WHERE until <= ?", (now,))
            marked = connection.execute("SELECT DISTINCT model FROM markers ORDER BY model")
            cleared = [model for (model,) in marked if matches(model)]
            connection.executemany("DELETE FROM markers WHERE model = ?", [(m,) for m in cleared])
        return cleared

    def add_tokens(self, account: str, day: date, weighted: float) -> None:
        self._database.execute(
            "INSERT INTO token_use VALUES (?, ?, ?)"
            " ON CONFLICT DO UPDATE SET weighted = weighted + excluded.weighted",
            (day.isoformat(), account, weighted),
        )

    def tokens_used(self, today: date) -> dict[str, TokensUsed]:
        monday = date.fromordinal(today.toordinal() - today.weekday())
        rows = self._database.query(
            "SELECT account, total(weighted * (day = ?)), total(weighted) FROM token_use"
            " WHERE day >= ? GROUP BY account",
            (today.isoformat(), monday.isoformat()),
        )
        return {account: TokensUsed(day, week) for account, day, week in rows}

    def reserve(self, slot_id: str, account: str, limit: int) -> bool:
        """A limit of 0 is none. Reserving a held slot again moves it."""
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM slots WHERE id = ?", (slot_id,))
            for (owner,) in connection.execute("SELECT DISTINCT owner FROM slots").fetchall():
                if not self._owners.is_alive(owner):
                    connection.execute("DELETE FROM slots WHERE owner = ?", (owner,))
            count = "SELECT count(*) FROM slots WHERE account = ?"
            if 0 < limit <= connection.execute(count, (account,)).fetchone()[0]:
                return False
            connection.execute(
                "INSERT INTO slots VALUES (?, ?, ?)", (slot_id, account, self._owners.me)
            )
            return True

    def release(self, slot_id: str) -> None:
        self._database.execute("DELETE FROM slots WHERE id = ?", (slot_id,))

    def in_flight(self) -> Counter[str]:
        rows = self._database.query("SELECT account, owner FROM slots")
        return Counter(account for account, owner in rows if self._owners.is_alive(owner))


def _today() -> str:
    return datetime.now(UTC).date().isoformat()


def spent_today(database: Database) -> float:
    return float(database.query("SELECT total(usd) FROM spending WHERE day = ?", (_today(),))[0][0])


def spent_since(database: Database, first: date) -> dict[tuple[date, str], float]:
    """By UTC day and model."""
    rows = database.query("SELECT * FROM spending WHERE day >= ?", (first.isoformat(),))
    return {(date.fromisoformat(day), model): usd for day, model, usd in rows}


def add_spending(database: Database, model: str, usd: float) -> None:
    database.execute(
        "INSERT INTO spending VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET usd = usd + excluded.usd",
        (_today(), model, usd),
    )
