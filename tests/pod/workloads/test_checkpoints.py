from devkit.pod.workloads import checkpoints


def draft(folder, step):
    path = checkpoints.drafts(folder) / f"checkpoint-{step}"
    path.mkdir(parents=True)
    (path / "weights").write_text(str(step))
    return path


def test_only_a_committed_checkpoint_counts_and_the_last_two_are_kept(tmp_path):
    for step in (2, 9, 10):
        checkpoints.commit(draft(tmp_path, step), tmp_path, step)
    draft(tmp_path, 12)
    assert [(path / "weights").read_text() for path in checkpoints.complete(tmp_path)] == ["9", "10"]
