"""Keras models, held to Keras's own `predict` and to finite differences."""

import json
import os
import random
import subprocess
import sys
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pytest
import torch
import toys

import feint
from feint import FeintError, series
from feint.audit.advice import name_hardened
from feint.core import training
from feint.core.fingerprint import fingerprint
from feint.importers.keras.backend import import_keras
from feint.series.probing import probe

DATA = toys.data()
X, Y = DATA.test.x[:12], DATA.test.y[:12]
LINEAR = toys.Linear(DATA.train.x, DATA.train.y)
DISTANCE = LINEAR.distance(X, Y, "linf")
EPS = float(DISTANCE.sort().values[5:7].mean())

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")  # Keras' own

BODIES = {
    "convolution": lambda layers, x: layers.GlobalAveragePooling1D()(
        layers.Dropout(0.5)(layers.BatchNormalization()(layers.Conv1D(8, 5, padding="same", activation="tanh")(x)))
    ),
    "paddings": lambda layers, x: layers.Flatten()(
        layers.Conv1D(4, 4, strides=2, padding="same", use_bias=False)(
            layers.BatchNormalization(center=False, scale=False)(
                layers.Conv1D(4, 3, dilation_rate=2, padding="causal", groups=2)(layers.Conv1D(4, 2)(x))
            )
        )
    ),
    "lstm": lambda layers, x: layers.Bidirectional(layers.LSTM(6, dropout=0.5))(x),
    "gru": lambda layers, x: layers.GRU(6)(layers.GRU(4, return_sequences=True, go_backwards=True)(x)),
    "attention": lambda layers, x: layers.Flatten()(
        layers.LayerNormalization()((h := layers.Dense(8)(x)) + layers.MultiHeadAttention(2, 4, dropout=0.5)(h, h))
    ),
}


@pytest.fixture(scope="module")
def keras():
    return import_keras()


def build(keras, body, activation="softmax"):
    x = keras.Input((24, 2))
    features = BODIES.get(body, body)(keras.layers, keras.layers.Rescaling(1.0, -3.0)(x))
    model, generator = keras.Model(x, keras.layers.Dense(2, activation)(features)), np.random.default_rng(0)
    model.set_weights([generator.uniform(-0.5 * ("variance" not in w.name), 0.5, w.shape) for w in model.weights])
    return model


def twin(keras, activation, gain=1.0, outputs=2):
    """The linear model, with its channels last."""
    layers = keras.layers
    head = layers.Dense(outputs, activation)
    model = keras.Sequential([keras.Input((24, 2)), layers.Rescaling(1.0, -3.0), layers.Flatten(), head])
    weight, bias = LINEAR.weight.detach().view(2, 2, 24).mT.flatten(1).T, LINEAR.bias.detach()
    head.set_weights([gain * (part if outputs == 2 else part.diff()).numpy() for part in (weight, bias)])
    return model


def predict(model, x):
    return torch.from_numpy(model.predict_on_batch(x.mT.numpy()))


@pytest.mark.parametrize("body", BODIES)
def test_a_file_gives_keras_own_answers_and_their_slope(body, keras, tmp_path):
    (model := build(keras, body)).save(tmp_path / "net.keras")
    loaded, x = series.load_keras(tmp_path / "net.keras"), X.clone().requires_grad_()
    torch.testing.assert_close(answer := loaded(x.mT), predict(model, X))
    (slope,) = torch.autograd.grad(answer[:, 0].sum(), x)
    step = 0.02 * torch.nn.functional.normalize(slope.flatten(1)).view_as(X)
    rise = (predict(model, X + step) - predict(model, X - step))[:, 0] / 2
    torch.testing.assert_close((slope * step).sum((1, 2)), rise, rtol=0.01, atol=1e-7)


@pytest.mark.parametrize(("activation", "outputs"), [("softmax", 2), ("sigmoid", 1), (None, 2)])
def test_a_saturated_model_gets_the_closed_form_with_no_option(activation, outputs, keras):
    model = twin(keras, activation, gain=100, outputs=outputs)
    assert torch.equal(series.PGD(eps=EPS)(model, X, Y).fooled, DISTANCE < EPS)
    torch.testing.assert_close(series.Minimal()(model, X, Y).size, DISTANCE, rtol=0.01, atol=0)


def test_as_many_channels_as_steps_still_come_last(keras):
    model = keras.Sequential([keras.Input((2, 2)), keras.layers.Cropping1D((0, 1)), keras.layers.Flatten()])
    x = torch.tensor([[[1.0, 2], [0, 0]], [[0, 0], [1, -2]]])
    assert series.evaluate(model, series.Split(x, torch.tensor([0, 1]), ["a", "b"])).accuracy == 1


@pytest.mark.parametrize("body", ["convolution", pytest.param("lstm", marks=pytest.mark.slow)])
def test_hardening_trains_a_copy_and_exports_it(body, keras, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKS", (1.0,))
    model, states = build(keras, body), (random.getstate(), torch.get_rng_state())
    before = [variable.numpy().copy() for variable in model.variables]
    hardened = series.adversarial_training(model, DATA.train, updates=3, from_scratch=True, quiet=True).model
    assert states[0] == random.getstate() and torch.equal(states[1], torch.get_rng_state())
    assert all(map(np.array_equal, before, (variable.numpy() for variable in model.variables)))
    assert all(
        weight.requires_grad == weight.is_floating_point() for weight in (w.value for w in model.trainable_weights)
    )
    (tmp_path / "new.keras").write_bytes(hardened.export())
    new = keras.saving.load_model(tmp_path / "new.keras")
    assert not any(map(np.array_equal, new.get_weights(), model.get_weights()))
    torch.testing.assert_close(predict(new, X), hardened(X.mT))


def test_the_fingerprint_goes_by_weights_and_layers_and_not_by_their_names(keras):
    first, again, other = (fingerprint(series.Classifier(build(keras, "lstm", a)).model) for a in (None, None, "tanh"))
    assert first == again != other


def test_weights_for_other_normalisation_statistics_are_refused(keras, tmp_path):
    def adapted(x):
        (layer := keras.layers.Normalization()).adapt(x.mT.numpy())
        return series.Classifier(keras.Sequential([keras.Input((24, 2)), layer])).model

    feint.save(adapted(X), tmp_path / "m.safetensors")
    with pytest.raises(FeintError, match="adapted to other data"):
        feint.load(tmp_path / "m.safetensors", into=adapted(2 * X))


def test_a_model_with_the_users_code_is_opened_again_by_its_weights(keras):
    plain, own = (build(keras, body) for body in ("gru", lambda layers, x: layers.Lambda(lambda x: x[:, 0])(x)))
    advised = [name_hardened(series.Classifier(model).model, "h") for model in (plain, own)]
    assert advised == [{"model": "h/model.keras"}, {"weights": "h/model.safetensors"}]


def test_a_stateful_model_is_refused(keras):
    model = keras.Sequential([keras.Input((24, 2), 1), keras.layers.SimpleRNN(2, stateful=True, activation=None)])
    model.set_weights([np.full((2, 2), 0.01), np.eye(2), np.zeros(2)])
    with pytest.raises(FeintError, match="keeps a state"):
        series.PGD(eps=0.1)(model, X, Y)


@pytest.fixture(scope="module")
def saved(keras, tmp_path_factory):
    twin(keras, "softmax").save(path := tmp_path_factory.mktemp("keras") / "net.keras")
    return path


def edited(saved, path, edit, padding=0):
    """A copy of the file, with `edit` made to its last layer's entry."""
    with ZipFile(saved) as old, ZipFile(path, "w", ZIP_DEFLATED) as new:
        config = json.loads(old.read("config.json"))
        edit(config["config"]["layers"][-1])
        for name in old.namelist():
            new.writestr(name, json.dumps(config) + " " * padding if name == "config.json" else old.read(name))
    return path


def activation(module, name):
    function = {"module": module, "class_name": "function", "config": name, "registered_name": name}
    return lambda layer: layer["config"].update(activation=function)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda layer: layer.update(class_name="Lambda"), "has a Lambda layer"),
        (lambda layer: layer.update(class_name="TorchModuleWrapper"), "has a TorchModuleWrapper layer"),
        (lambda layer: layer.update(module="never_imported"), "names 'never_imported.Dense'"),
        (lambda layer: layer.update(module="keras_hub.layers"), "names 'keras_hub.layers.Dense'"),
        (lambda layer: layer.update(module=None, class_name="Mine"), "names 'Mine'"),
        (activation("builtins", "print"), "names 'builtins.print'"),
        (activation("keras.utils", "set_random_seed"), "names 'keras.utils.set_random_seed'"),
        (lambda layer: layer["config"].update(units=10**10), "describes 490,000,000,000 weights"),
        (lambda layer: layer["config"].update(units=3), "is damaged"),
    ],
)
def test_a_file_that_names_code_or_lies_is_refused(edit, message, saved, tmp_path):
    with pytest.raises(FeintError, match=message):
        series.load_keras(edited(saved, tmp_path / "net.keras", edit))


def test_a_cut_off_file_a_bomb_and_the_legacy_format_are_refused(saved, tmp_path):
    (tmp_path / "cut.keras").write_bytes(saved.read_bytes()[:-500])
    edited(saved, tmp_path / "bomb.keras", len, padding=20 << 20)
    for name, message in {"cut.keras": "damaged", "bomb.keras": "would unpack to 20 MiB", "a.h5": "legacy"}.items():
        with pytest.raises(FeintError, match=message):
            series.audit(str(tmp_path / name), DATA, quiet=True)


def test_a_custom_loss_is_no_obstacle(keras, tmp_path):
    (model := twin(keras, None)).compile("adam", lambda y, answer: answer)
    with pytest.warns(UserWarning, match="lambda"):
        model.save(tmp_path / "net.keras")
    assert series.evaluate(series.load_keras(tmp_path / "net.keras"), DATA.test).accuracy == 1


@pytest.mark.slow
def test_the_backend_is_torch_only_while_keras_is_imported(saved, tmp_path):
    (tmp_path / "own.py").write_text(f"import keras\nload = lambda: keras.saving.load_model({str(saved)!r})\n")
    code = "import os; from feint.series.opening import load_classifier as load; before = dict(os.environ); "
    code += "print(load('own.py:load').suffix, {k for k in os.environ.keys() - before if 'KERAS' in k or 'TF_' in k})"
    environment = {name: value for name, value in os.environ.items() if name != "KERAS_BACKEND"}
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.stdout == ".keras set()\n", done.stderr


def test_another_backend_answers_queries_and_says_how_to_get_gradients(keras):
    from feint.importers.keras.model import KerasWithoutTorchBackend

    model = KerasWithoutTorchBackend(twin(keras, "softmax"))
    assert series.evaluate(model, DATA.test).accuracy == 1
    assert torch.equal(series.PGD(eps=EPS)(model, X, Y).fooled, DISTANCE < EPS)
    assert "KERAS_BACKEND=torch" in probe(series.Classifier(model), X, Y, None).signature.backward_error


def test_a_compiled_model_is_exported_with_the_modules_weights_and_keeps_its_own(keras, tmp_path):
    (model := twin(keras, None)).compile("adam", "mse")
    before, module = predict(model, X), series.Classifier(model).model
    for weight in module.parameters():
        weight.data *= 2
    (tmp_path / "new.keras").write_bytes(module.export())
    torch.testing.assert_close(predict(series.load_keras(tmp_path / "new.keras").graph.model, X), 2 * before)
    assert torch.equal(predict(model, X), before)


def test_a_softmax_in_float16_hides_no_gradient(keras):
    model = keras.Sequential([twin(keras, None, gain=100), keras.layers.Softmax(dtype="mixed_float16")])
    assert torch.equal(series.PGD(eps=EPS)(model, X, Y).fooled, DISTANCE < EPS)
