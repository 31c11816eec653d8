from sweeps.sweep import _progress_bar


def test_the_time_left_counts_the_time_in_which_no_stage_ends(monkeypatch):
    clock = [0]
    monkeypatch.setattr("tqdm.std.time", lambda: clock[0])
    with _progress_bar(4, hidden=False) as bar:
        for clock[0] in range(1, 513):
            bar.update(clock[0] == 512)
        assert "08:32 gone, 25:36 left" in str(bar)
