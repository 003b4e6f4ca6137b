"""The fixtures that the test files share."""

import socket
from collections.abc import Iterator
from pathlib import Path

import pytest
from containers import Host
from kubernetes import Release, api_server


@pytest.fixture(scope="session")
def own_network() -> None:
    """The tests use default ports, where a developer's own Redis may listen."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("Start these tests with tests/deploy/run.sh, which isolates their network.")


@pytest.fixture(scope="session")
def cluster(own_network: None, tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    with api_server(tmp_path_factory.mktemp("cluster")):
        yield


@pytest.fixture
def release(cluster: None) -> Release:
    return Release()


@pytest.fixture
def host(own_network: None, tmp_path: Path) -> Iterator[Host]:
    host = Host(tmp_path)
    yield host
    host.kill_all()
