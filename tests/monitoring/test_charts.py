import math

from devkit.monitoring import grafana
from devkit.monitoring.page import charts


def test_thinning_keeps_the_ends_a_spike_a_dip_and_a_gap():
    values = [1.0] * 100_000
    values[777], values[50_001], values[90_003] = 9.0, -9.0, math.nan

    kept = dict(charts.thin(list(enumerate(values))))

    assert len(kept) <= charts.MOST_POINTS
    assert {0, 777, 50_001, 90_003, 99_999} <= kept.keys()


def test_a_queues_name_stays_text_in_a_query():
    target = {"expr": 'up{queue_metadata_name=~"$queue"}'}

    assert grafana.query(target, 'a.b"}') == r'up{queue_metadata_name=~"a\\.b\"\\}"}'


def test_every_query_of_the_dashboard_names_a_metric_that_an_export_can_look_for():
    targets = [target for panel in grafana.load()["panels"] for target in panel["targets"]]

    assert targets and all(map(grafana.metrics, targets))
