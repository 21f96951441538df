import httpx2
import pytest

from orchestrator.page.access import AccessCheck
from orchestrator.page.address import Address
from orchestrator.page.app import build_app
from tests.support.stored_runs import StoredRuns

ORIGIN = "http://127.0.0.1:8767"


@pytest.fixture
def runs(services, tmp_path):
    return StoredRuns(services, tmp_path / "bills")


@pytest.fixture
def address():
    return Address(ORIGIN)


@pytest.fixture
async def stranger(services, address):
    """A client of the page in this process, with no cookie. It opens no socket."""
    app = AccessCheck(build_app(services, address.prefix), address, frozenset({"127.0.0.1"}))
    transport = httpx2.ASGITransport(app)
    async with httpx2.AsyncClient(transport=transport, base_url=address.home) as client:
        yield client


@pytest.fixture
async def client(stranger, address):
    await stranger.get(address.with_secret)
    stranger.follow_redirects = True
    return stranger
