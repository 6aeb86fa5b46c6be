import json
from contextlib import suppress
from functools import reduce

import pytest
import safetensors.torch
import torch
import toys
from fixtures.make import FOLDER
from torch import nn

import feint
from feint import FeintError
from feint.core.build_limits import MAX_SIZE
from feint.core.state import digest
from feint.core.store import load_model, restore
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


def forged(folder, header, tensors=None):
    tensors = tensors or built().state_dict()
    text = header if isinstance(header, str) else json.dumps({"format": 1, "sha256": digest(tensors), **header})
    safetensors.torch.save_file(tensors, folder / "m.safetensors", {"feint": text})
    return folder / "m.safetensors"


def panel(members):
    return {"kind": "monitor", "name": "panel", "members": members}


OUTLIER = {"kind": "monitor", "name": "outlier", "channels": 2, "length": 24}


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        (built().recipe | {"width": 10**6}, "doesn't fit"),
        (built().recipe | {"name": "os.system"}, "describe no model"),
        (built().recipe | {"length": 10**12}, "a number above"),
        (built().recipe | {"classes": ["a"] * 10**6}, "metadata is too long"),
        (panel([OUTLIER] * 5000), "more layers than"),
        (reduce(lambda inner, _: panel([inner]), range(100), OUTLIER), "nested too deeply"),
    ],
)
def test_a_recipe_is_not_trusted(recipe, message, tmp_path):
    with pytest.raises(FeintError, match=message):
        feint.load(forged(tmp_path, {"recipe": recipe}))


@pytest.mark.parametrize("header", ["[" * 10**5, "[]", '{"format": Infinity}', '{"format": 1}'], ids=range(4))
def test_metadata_that_is_no_header_is_refused(header, tmp_path):
    with pytest.raises(FeintError, match="damaged"):
        feint.load(forged(tmp_path, header))


def test_weights_of_the_wrong_type_are_refused(tmp_path):
    tensors = {name: tensor.int() for name, tensor in built().state_dict().items()}
    with pytest.raises(FeintError, match="wrong type"):
        feint.load(forged(tmp_path, {"recipe": built().recipe}, tensors))


@pytest.mark.parametrize("layer", [lambda: nn.BatchNorm1d(1, affine=False), lambda: nn.Linear(1, 1)])
def test_any_kind_of_model_is_stopped_from_growing_without_end(layer, tmp_path):
    def endless():
        layers = nn.ModuleList()
        while True:
            layers.append(layer())

    with pytest.raises(FeintError, match="more layers than"):
        restore(forged(tmp_path, {"recipe": {"kind": "endless"}}), {"endless": endless})
    assert len(nn.ModuleList(layer() for _ in range(2000))) == 2000


@pytest.mark.parametrize(
    "path",
    sorted(set(FOLDER.glob("*.safetensors")) - {FOLDER / "users-weights.safetensors"}),
    ids=lambda path: path.stem,
)
def test_no_setting_of_a_built_in_model_can_make_it_outgrow_its_file(path, tmp_path):
    model = feint.load(path)
    for name in [name for name, value in model.recipe.items() if type(value) is int]:
        with suppress(FeintError):
            loaded = feint.load(forged(tmp_path, {"recipe": model.recipe | {name: MAX_SIZE}}, model.state_dict()))
            assert len(list(loaded.modules())) == len(list(model.modules()))
    assert not nn.modules.module._global_module_registration_hooks


def test_loading_leaves_users_models_compilable(tmp_path):
    class Counter(nn.BatchNorm1d):
        def forward(self, x):
            self.running_mean = self.running_mean + x
            return self.running_mean

    feint.load(forged(tmp_path, {"recipe": built().recipe}))
    assert torch.compile(Counter(1), backend="eager", fullgraph=True)(torch.ones(1)) == 1


@pytest.mark.parametrize("attempt", [feint.load, lambda path: feint.save(built(), path)])
def test_a_file_from_a_newer_feint_is_refused_by_name(attempt, tmp_path):
    with pytest.raises(FeintError, match=r"m\.safetensors has format 2, from a newer feint"):
        attempt(forged(tmp_path, '{"format": 2}'))


def test_a_file_that_feint_did_not_write_is_never_replaced(tmp_path):
    safetensors.torch.save_file({"mine": torch.ones(1)}, path := tmp_path / "m.safetensors")
    with pytest.raises(FeintError, match="isn't a model that feint saved"):
        feint.save(built(), path)
    assert safetensors.torch.load_file(path).keys() == {"mine"}


@pytest.mark.parametrize("name", ["net.tflite", "net.keras"])
def test_another_librarys_file_is_not_called_damaged(name, tmp_path):
    (tmp_path / name).write_bytes(bytes(64))
    with pytest.raises(FeintError, match="Convert the model to ONNX"):
        load_model(tmp_path / name, {})
