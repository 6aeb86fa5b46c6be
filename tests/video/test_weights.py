import pytest
import squares

import feint
from feint import FeintError, video
from feint.video.task import VideoTask


def test_weights_go_into_a_copy_of_the_detector(tmp_path):
    feint.save(squares.Brightness(gain=5.0), weights := tmp_path / "m.safetensors")
    own = squares.Brightness(gain=2.0)
    assert (VideoTask(own, "synthetic", None, {"weights": weights}).loaded.model.gain, own.gain) == (5, 2)
    with pytest.raises(FeintError, match="--weights is for a trained model"):
        video.audit("tiny", "synthetic", weights=weights, quiet=True)
