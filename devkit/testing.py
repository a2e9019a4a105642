"""The pytest plug-in: `def test_training(devkit_cluster)` gets a Session whose cluster is up.

pytest imports this module in every project that has devkit installed, so it imports next to nothing.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

import devkit

if TYPE_CHECKING:
    from devkit.api.session import Session

__all__ = ["devkit_cluster", "devkit_up_options", "temporary_cluster"]


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("devkit")
    group.addoption(
        "--devkit-cluster",
        metavar="NAME",
        help="Test on this cluster of yours, which is started if need be and left up.",
    )
    group.addoption(
        "--devkit-context", metavar="NAME", help="Test on someone else's cluster: a context in KUBECONFIG."
    )


@pytest.fixture(scope="session")
def devkit_up_options() -> dict[str, Any]:
    """The keywords for `Session.up`. Override this fixture to shape the cluster."""
    return {}


@pytest.fixture(scope="session")
def devkit_cluster(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory, devkit_up_options: dict[str, Any]
) -> Iterator[Session]:
    """A Session whose cluster is up. Unless an option names one, it is made for this run and then removed."""
    name, context = pytestconfig.getoption("devkit_cluster"), pytestconfig.getoption("devkit_context")
    if name is None and context is None:
        with temporary_cluster(tmp_path_factory.mktemp("devkit"), **devkit_up_options) as session:
            yield session
        return
    session = devkit.Session(name, context=context)
    if name is not None and not _is_ready(session):
        session.up(**devkit_up_options)
    yield session


@contextmanager
def temporary_cluster(home: Path, **up_options: Any) -> Iterator[Session]:
    """Start a cluster in a home of its own, and remove it afterwards. Its runs stay in that home."""
    session = devkit.Session(home=home)
    try:
        session.up(**up_options)
        yield session
    finally:
        session.down()


def _is_ready(session: Session) -> bool:
    try:
        return session.status().ready
    except devkit.DevkitError:
        return False
