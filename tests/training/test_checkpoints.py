import numpy as np
import pytest

import gdbembed
from tests.support.graphs import communities


def stop_at_epoch_3(update):
    if update.done == 3:
        raise KeyboardInterrupt


@pytest.fixture
def interrupted(tmp_path, monkeypatch):
    """The file of a run that was stopped, and a function that runs that job again."""
    monkeypatch.setenv("GDBEMBED_CHECKPOINT_SECONDS", "0")

    def train(**more):
        return gdbembed.train(communities(), "vbc-box", dim=4, epochs=6, holdout=0, suggestions=0, reach=False, **more)

    with pytest.raises(KeyboardInterrupt):
        train(options={"tau": 0.01, "nu": 2.0, "d_bin": 2}, progress=stop_at_epoch_3)
    (path,) = (tmp_path / "checkpoints").iterdir()
    return path, lambda: train(options={"d_bin": 2, "nu": 2.0, "tau": 0.01})


def test_the_order_of_a_models_options_does_not_keep_a_run_from_resuming(interrupted, caplog):
    with caplog.at_level("INFO"):
        interrupted[1]()
    assert "epoch 3 of a checkpoint" in caplog.text


def test_a_damaged_checkpoint_gives_the_result_of_a_fresh_start(interrupted):
    path, train = interrupted
    whole, expected = path.read_bytes(), train().values["lo"]
    directory = whole.index(b"PK\x01\x02")
    for at in (0, 26, 200, directory + 6, directory + 8, directory + 10, len(whole) - 5):
        path.write_bytes(whole[:at] + b"\xff" + whole[at + 1 :])
        assert np.array_equal(train().values["lo"], expected)
