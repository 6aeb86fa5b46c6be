import json

import pytest
import safetensors.torch
import torch
import toys

import feint
from feint import FeintError
from feint.core.store import digest
from feint.series.models import MODELS, build_model

X, Y = toys.waves()


def built(name="rescnn"):
    return build_model(name, channels=2, length=24, classes=["a", "b"], width=8).eval()


@pytest.mark.parametrize("name", MODELS)
def test_a_built_in_model_comes_back_ready_to_call(name, tmp_path):
    model = built(name)
    model.standardise.fit(X)
    feint.save(model, tmp_path / "m.safetensors")
    state = torch.get_rng_state()
    loaded = feint.load(tmp_path / "m.safetensors")
    assert torch.equal(loaded(X), model(X)) and loaded.classes == ["a", "b"]
    assert torch.equal(state, torch.get_rng_state())


def test_a_users_model_is_saved_under_its_own_keys(tmp_path):
    model, blank, path = toys.Linear(X, Y), toys.Linear(X, Y, gain=0), tmp_path / "m.safetensors"
    feint.save(model, path)
    assert safetensors.torch.load_file(path).keys() == model.state_dict().keys()
    assert torch.equal(feint.load(path, into=blank)(X), model(X))
    with pytest.raises(FeintError, match="into=model"):
        feint.load(path)
    with pytest.raises(FeintError, match="doesn't fit"):
        feint.load(path, into=built())


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b"", lambda b: b[:-9] + b"\x55" * 9, lambda b: b"x" + b]
)
def test_a_damaged_file_is_refused(damage, tmp_path):
    feint.save(built(), path := tmp_path / "m.safetensors")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(FeintError, match="damaged"):
        feint.load(path)


@pytest.mark.parametrize(
    ("version", "recipe", "message"),
    [(2, {}, "newer feint"), (1, {"width": 10**6}, "doesn't fit"), (1, {"name": "os.system"}, "describe no model")],
)
def test_metadata_is_not_trusted(version, recipe, message, tmp_path):
    model = built()
    header = {"format": version, "recipe": model.recipe | recipe, "sha256": digest(model.state_dict())}
    safetensors.torch.save_file(model.state_dict(), tmp_path / "m.safetensors", {"feint": json.dumps(header)})
    with pytest.raises(FeintError, match=message):
        feint.load(tmp_path / "m.safetensors")


def test_a_file_that_feint_did_not_write_is_never_replaced(tmp_path):
    safetensors.torch.save_file({"mine": torch.ones(1)}, path := tmp_path / "m.safetensors")
    with pytest.raises(FeintError, match="isn't a model that feint saved"):
        feint.save(built(), path)
    assert safetensors.torch.load_file(path).keys() == {"mine"}
