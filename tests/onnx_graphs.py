"""Small ONNX files for the tests, and onnxruntime's answers without feint."""

import warnings

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import numpy_helper, parser


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def build(body, shape=(1, 4, 6), *, opset=20, outputs="float[?] y", kind="float", functions="", **constants):
    """A graph from x to y in ONNX's text syntax. A constant that is a tuple stands for random floats of that shape."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "ai.onnx.ml": 3, "own": 1]>'
    model = parser.parse_model(
        f"{header} g ({kind}[{','.join(map(str, shape))}] x) => ({outputs}) {{ {body} }} {functions}"
    )
    for output in model.graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("shape")
    for seed, (name, value) in enumerate(constants.items(), 1):
        array = randn(*value, seed=seed).numpy() / 2 if isinstance(value, tuple) else np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def save(model, folder, name="model.onnx"):
    onnx.save(model, folder / name)
    return folder / name


def export(module, x, path, *, dynamo=False, free=False, **options):
    """With `free`, the file declares a batch of any size."""
    if free:
        options |= {"dynamic_shapes": ({0: "n"},)} if dynamo else {"dynamic_axes": {"x": {0: "n"}}}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module.eval(), (x,), path, input_names=["x"], dynamo=dynamo, verbose=False, **options)
    return path


def deployed(file, x, batch=1):
    """The first output of a path or of bytes, `batch` samples at a time."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(file, options)
    return torch.cat([torch.from_numpy(session.run(None, {"x": part.numpy()})[0]) for part in x.detach().split(batch)])


def differentiate(model, x):
    """The output, and the input gradient of a fixed mix of it."""
    x = x.detach().clone().requires_grad_()
    y = model(x)
    return y.detach(), torch.autograd.grad((y * randn(*y.shape[1:])).sum(), x)[0]


def quantise(source, x, form, **options):
    """An int8 file from onnxruntime's quantiser: QDQ, QOperator or dynamic."""
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        rows = iter(x[:, None].numpy())

        def get_next(self):
            return next(({"x": batch} for batch in self.rows), None)

    path, unsigned = source.with_name(f"{form}.onnx"), quantization.QuantType.QUInt8
    if form == "dynamic":
        quantization.quantize_dynamic(source, path, weight_type=unsigned, **options)
    else:  # seven bits, since processors without VNNI overflow on eight
        options |= {"quant_format": quantization.QuantFormat[form], "activation_type": unsigned, "reduce_range": True}
        quantization.quantize_static(source, path, Reader(), **options)
    return path
