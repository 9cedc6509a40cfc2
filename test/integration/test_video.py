"""`jointloop play --video`, checked with a real decoder."""

import numpy as np
import pytest

from support.helpers import require_dependency, run_expecting_error, run_json

STATUS_LINE_HEIGHT_PX = 40


@pytest.mark.parametrize("path", ["walk.mp4", "walk.gif"])
def test_video_shows_motion_and_is_never_overwritten(path):
    require_dependency("av")
    import av

    assert run_json("play", "go1-walk", "--video", path, "--seconds", 1, "--command", "1,0,0")["frames"] == 25

    with av.open(path) as container:
        images = [frame.to_ndarray(format="gray").astype(int) for frame in container.decode(video=0)]
    assert len(images) == 25
    differences = np.abs(images[-1] - images[-4])[STATUS_LINE_HEIGHT_PX:]
    assert 0.01 < (differences > 30).mean() < 0.2
    assert "never overwritten" in run_expecting_error("play", "go1-walk", "--video", path)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--video", "walk.avi"], "must end in .mp4 or .gif"),
        (["--video", "walk.gif", "--seconds", 31], "up to 30"),
        (["--video", "walk.mp4", "--follow"], "--follow takes neither"),
        (["--bag", "bag", "--command", "1,0,0"], "not for --bag or --follow"),
    ],
)
def test_invalid_options_are_rejected(options, expected_message):
    assert expected_message in run_expecting_error("play", "go1-walk", *options)
