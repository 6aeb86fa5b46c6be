"""Files that are broken, or that would reach for what isn't theirs, get one clear error."""

import numpy as np
import onnx
import pytest
import torch
from onnx_graphs import build, deployed, randn, save

from feint import FeintError
from feint.importers.onnx import load_onnx

X = randn(2, 6)


def linear():
    return build("y = MatMul(x, w)", (1, 6), w=(6, 3))


def move_out(tensor, location, **entries):
    """The bytes that the tensor now expects at `location`."""
    data = tensor.raw_data
    tensor.ClearField("raw_data")
    tensor.data_location = tensor.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return data


def write(model, folder):
    (path := folder / "model.onnx").write_bytes(model.SerializeToString())
    return path


def test_external_data_beside_the_file_is_read_and_exported_inside_it(tmp_path):
    model = linear()
    (data := tmp_path / "weights").write_bytes(b"skip" + move_out(model.graph.initializer[0], "weights", offset=4))
    loaded = load_onnx(write(model, tmp_path))
    data.unlink()
    assert torch.equal(deployed(loaded.export(), X), deployed(linear().SerializeToString(), X))
    with pytest.raises(FeintError, match="'weights', which is missing"):
        load_onnx(tmp_path / "model.onnx")
    data.write_bytes(b"skip, and then too few")
    with pytest.raises(FeintError, match=r"model\.onnx"):
        load_onnx(tmp_path / "model.onnx")


@pytest.mark.parametrize("place", ["initializer", "constant", "branch", "function"])
@pytest.mark.parametrize("way", ["absolute", "parent", "linked file", "linked folder"])
def test_external_data_cant_lie_outside_the_folder(way, place, tmp_path):
    (folder := tmp_path / "model").mkdir()
    (folder / "file").symlink_to(tmp_path / "other"), (folder / "up").symlink_to(tmp_path)
    ways = {"absolute": tmp_path / "other", "parent": "../other", "linked file": "file", "linked folder": "up/other"}
    model = linear()
    tensor = model.graph.initializer[0]
    (tmp_path / "other").write_bytes(move_out(tensor, ways[way]))
    constant = onnx.helper.make_node("Constant", [], ["w"], value=tensor)
    if place == "function":
        model.functions.add(name="make", domain="own", output=["w"], node=[constant])
    elif place != "initializer":
        body = onnx.helper.make_graph([constant], "body", [], [])
        model.graph.node.insert(0, constant if place == "constant" else onnx.helper.make_node("If", [], [], body=body))
    if place != "initializer":
        model.graph.ClearField("initializer")
    with pytest.raises(FeintError, match="lies outside its folder"):
        load_onnx(write(model, folder))


def test_a_file_cut_off_anywhere_is_refused(tmp_path):
    whole, path = build("y = MatMul(x, w)", (1, 2), w=(2, 1)), tmp_path / "model.onnx"
    del whole.opset_import[1:]
    for end in range(whole.ByteSize()):
        path.write_bytes(whole.SerializeToString()[:end])
        with pytest.raises(FeintError, match="isn't a whole ONNX model"):
            load_onnx(path)


@pytest.mark.parametrize(
    "content", [b"version https://git-lfs.github.com/spec/v1\n", b"PK\x03\x04zip", b"\x80\x04K\x01."]
)
def test_another_kind_of_file_is_refused(content, tmp_path):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(FeintError, match="isn't a whole ONNX model"):
        load_onnx(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("body", "cause"), [("y = own.Python(x)", "Python"), ("y = Add(x, nothing)", "nothing"), ("y = Relu(y)", "")]
)
def test_a_graph_that_onnxruntime_cant_run_is_refused_quietly(body, cause, tmp_path, capfd):
    with pytest.raises(FeintError, match=f"can't be used as an ONNX model: .*{cause}"):
        load_onnx(save(build(body), tmp_path))
    assert capfd.readouterr() == ("", "")


def test_a_small_file_cant_stand_for_huge_constants(tmp_path):
    model = build("z = ConstantOfShape(s) m = ReduceMax(z) y = Add(x, m)", s=[1 << 20, 1 << 20])
    with pytest.raises(FeintError, match="constants would take 4,096 GiB"):
        load_onnx(save(model, tmp_path))
    values, indices = (onnx.numpy_helper.from_array(np.zeros(1, kind), "w") for kind in (np.float32, np.int64))
    model = build("y = Add(x, w)")
    model.graph.sparse_initializer.add(values=values, indices=indices, dims=[1 << 40])
    with pytest.raises(FeintError, match="more than 2 GiB"):
        load_onnx(save(model, tmp_path))


def test_loading_computes_no_huge_constant_whose_size_is_hidden(tmp_path):
    model = build("a = Abs(s) z = ConstantOfShape(a) m = ReduceMax(z) y = Add(x, m)", s=[1 << 20, 1 << 20])
    assert load_onnx(save(model, tmp_path)).inputs[0].name == "x"


def test_a_small_file_cant_stand_for_a_huge_graph(tmp_path):
    header = '<domain: "own", opset_import: ["": 20, "own": 1]>'
    twice = "".join(f"{header} f{n} (a) => (c) {{ b = own.f{n + 1}(a) c = own.f{n + 1}(b) }}" for n in range(40))
    for last in ("Relu", "own.f0"):
        model = build("y = own.f0(x)", functions=f"{twice} {header} f40 (a) => (c) {{ c = {last}(a) }}")
        with pytest.raises(FeintError, match="more than 1,000,000 nodes"):
            load_onnx(save(model, tmp_path))
