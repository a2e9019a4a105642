"""The part of tests/release/test_release.py that needs a cluster."""

from tests.release import answers


def test_json_keeps_the_keys_of_every_release(cluster, namespace, devkit):
    released = set()
    for release in answers.RELEASES:
        released.update((release / "json-on-a-cluster.txt").read_text().splitlines())
    assert released
    assert released - answers.on_a_cluster(devkit, namespace) == set()
