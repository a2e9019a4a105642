from devkit.providers.embedded.node import layout, supervisor


def test_an_error_is_logged_once_and_the_supervisor_goes_on(tmp_path, monkeypatch, capsys):
    report = tmp_path / "missing/report.json"
    monkeypatch.setattr(layout, "PLAN", str(tmp_path / "plan.json"))
    monkeypatch.setattr(layout, "REPORT", str(report))
    node = supervisor.Supervisor()
    monkeypatch.setattr(node, "reap", lambda: None)  # it would collect the children of pytest

    node.tick()
    node.tick()
    assert capsys.readouterr().err.count("No such file or directory") == 1

    report.parent.mkdir()
    node.tick()
    assert report.exists()
