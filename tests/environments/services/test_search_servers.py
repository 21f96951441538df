"""When OpenSearch is run."""

import pytest

from orchestrator.environments.repairs.diagnosis import causes_of_test_error
from orchestrator.environments.repairs.situation import Situation
from tests.environments.services.test_finding import needs
from tests.support.workflows import job

NO_OPENSEARCH = "E   opensearchpy.exceptions.ConnectionError: ConnectionError({}: refused)"


@pytest.mark.parametrize(
    ("error", "repair"),
    [
        (NO_OPENSEARCH.format("<HTTPConnection object at 0x1>"), "service opensearch"),
        (NO_OPENSEARCH.format("host='127.0.0.1', port=9201"), "service opensearch with 9201"),
        (NO_OPENSEARCH.format("Failed to resolve 'search'"), "service opensearch with search"),
        ("Skipped: OpenSearch is not running", "service opensearch"),
        (NO_OPENSEARCH.format("host='a.example.org', port=9200"), None),
        (NO_OPENSEARCH.format("host='localhost', port=1"), None),
        (NO_OPENSEARCH.format("Cannot connect to host a.example.org:443"), None),
        (NO_OPENSEARCH.format("Cannot connect to host s:9200"), "service opensearch with s"),
        ("redis.ConnectionError: Connection refused\nin test_opensearch", "service redis"),
    ],
)
def test_tests_that_miss_a_local_opensearch_get_one(error, repair):
    causes = causes_of_test_error(error, Situation())

    assert [str(cause.repair) for cause in causes if cause.repair] == [repair] * bool(repair)


def test_the_opensearch_of_a_compose_file_runs_only_once_the_tests_miss_it():
    files = {"compose.yaml": "services: {search: {image: 'opensearchproject/opensearch:3.1.0'}}"}
    (cause,) = causes_of_test_error(NO_OPENSEARCH.format(""), Situation())

    (service,) = needs(files, repairs=[cause.repair]).services

    assert needs(files).services == () and "OpenSearch" in needs(files).risks[0]
    assert (service.offered_version, service.hosts) == ("3.5", ("search",))


def test_an_opensearch_that_runs_is_not_named_as_one_that_cannot():
    workflow = job("services: {s: {image: opensearchproject/opensearch}}\nsteps: [run: pytest]")

    found = needs(workflow)

    assert ([service.kind for service in found.services], found.risks) == (["opensearch"], ())


@pytest.mark.parametrize(
    ("limit", "is_taken"),
    [
        *((each, True) for each in ("==7.13.4", ">=7,<7.14", "<7.14.0", "==7.10.*", "~=7.9.1")),
        *((each, False) for each in ("", "==7.14.0", "<8", "<7", "<7.0.0", "~=7.9", "==7.*")),
        *((each, False) for each in (">=7.1", "==6.8.2", "<=7.14", "<7.14.1", "-dsl==7.4.1")),
    ],
)
def test_opensearch_stands_in_only_for_a_client_that_takes_it(limit, is_taken):
    error = "elasticsearch.exceptions.ConnectionError: host='search', port=9200: Connection refused"

    (cause,) = causes_of_test_error(error, Situation(pins=(f"elasticsearch{limit}",)))

    assert str(cause.repair) == ("service opensearch with search" if is_taken else "None")
    assert cause.is_out_of_reach != is_taken


def test_each_result_says_that_opensearch_stands_in():
    files = {"compose.yaml": "services: {search: {image: 'elasticsearch:7.13.4'}}"}

    (risk,) = needs(files | {".expert-council.yaml": "services: [opensearch]"}).risks

    assert risk.endswith("OpenSearch in its place.")
