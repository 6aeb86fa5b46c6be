"""Each operator gives onnxruntime's answer, alone and in a stack of batches."""

import numpy as np
import pytest
import torch
from onnx_graphs import build, deployed, randn, save

from feint.importers.onnx import load_onnx
from feint.importers.onnx.lowering import LOWERINGS
from feint.importers.onnx.operators import OPERATORS
from feint.importers.onnx.operators.elementwise import UNARY
from feint.importers.onnx.operators.reductions import REDUCTIONS

CASES = {}
IMAGE, U8, I8 = (1, 4, 5, 6), np.uint8, np.int8
UNIT = "s = Sigmoid(x)"
AS_FLOAT = "y = Cast<to=1>(b)"
NEWEST = {"Expm1", "Log1p"}
"""The oldest onnxruntime that feint supports has no kernels for these."""


def case(body, shape=(1, 4, 6), **options):
    CASES[f"{len(CASES)} {body[:50]}"] = body, shape, options


for op in sorted(UNARY.keys() - NEWEST - {"Acosh", "BitwiseNot", "IsNaN", "Not"}):
    case(f"{UNIT} y = {op}({'s' if op in ('Acos', 'Asin', 'Atanh', 'Log') else 'x'})")
for op in ("Celu<alpha=0.7>", "Elu<alpha=0.7>", "Gelu", 'Gelu<approximate="tanh">', "com.microsoft.Gelu", "Selu"):
    case(f"y = {op}(x)")
for op in ("HardSigmoid", "HardSigmoid<alpha=0.16666667>", "Identity", "LeakyRelu<alpha=0.3>", "Shrink<bias=0.2>"):
    case(f"y = {op}(x)")
for op in ("Add", "Div", "Max", "Mean", "Min", "Mod<fmod=1>", "Mul", "PRelu", "Sub", "Sum"):
    case(f"y = {op}(x, c)", c=(4, 1))
for op in ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"):
    case(f"r = Round(x) b = {op}(r, c) y = Where(b, x, c)", c=0.0)
for op in ("And", "Or", "Xor"):
    case(f"p = Greater(x, c) q = Less(x, d) n = Not(q) b = {op}(p, n) {AS_FLOAT}", c=(6,), d=(4, 1))
for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor", "Div", "Mod"):
    case(f"m = Mul(x, c) i = Cast<to=7>(m) n = BitwiseNot(i) b = {op}(n, k) {AS_FLOAT}", c=9.0, k=3)
case("c = Cosh(x) d = Add(c, c) y = Acosh(d)")
case("y = ThresholdedRelu<alpha=0.3>(x)")
case("y = Swish<alpha=2.0>(x)", opset=24)
case("d = Dropout(x) a = Abs(d) r = Sqrt(a) y = Pow(r, c)", c=3.0)
case(f"{UNIT} y = Pow(s, c)", c=(6,))
case(f"l = Log(x) b = IsNaN(l) {AS_FLOAT}")
case("r = Round(x) d = Div(x, r) b = IsInf<detect_negative=0>(d) y = CastLike(b, x)")
case("y = Clip(x, a, b)", a=-0.3, b=0.4)
case("m = ReduceMean<keepdims=0>(x) y = Clip(x, m, b)", b=0.4)
case("y = Clip<min=-0.3>(x)", opset=10)
case("y = Add(x, c)", c=(1, 3, 1, 1, 6))
case("y = PRelu(x, c)", c=(6,))
case("t = Transpose<perm=[1,0,2]>(x) s = Add(t, x) y = Unsqueeze(s, a)", a=[0])

for op in REDUCTIONS:
    case(f"{UNIT} y = {op}<keepdims=0>(s, axes)", axes=[-1])
case("y = ReduceMean<axes=[0,2]>(x)", opset=13)
case("y = ReduceMax(x)")
case("y = ReduceSumSquare<noop_with_empty_axes=1>(x)")
for op in ("ArgMax<axis=2>", "ArgMin<axis=1, keepdims=0>", "ArgMax<axis=-1, select_last_index=1>"):
    case(f"r = Round(x) b = {op}(r) {AS_FLOAT}")
case("y = CumSum<exclusive=1, reverse=1>(x, a)", a=2)
for op in ("Softmax", "Softmax<axis=0>", "LogSoftmax<axis=1>", "LpNormalization<p=1>"):
    case(f"y = {op}(x)")
    case(f"y = {op}(x)", opset=11)

case("y = Reshape(x, s)", s=[0, -1, 3])
case("f = Flatten<axis=2>(x) u = Unsqueeze(f, a) y = Squeeze(u, b)", a=[0, -1], b=[3])
case("s = Squeeze(x) t = Transpose(s) y = Unsqueeze<axes=[0]>(t)", opset=11)
case("s = Shape(x) z = ConstantOfShape<value=float[1] {2}>(s) n = Size(x) f = Cast<to=1>(n) y = Sum(x, z, f)")
case("s = Shape<start=-1>(x) n = Squeeze(s) r = Range(a, n, d) f = Cast<to=1>(r) y = Mul(x, f)", a=-5, d=2)
case("s = Squeeze(x) e = EyeLike<k=1>(s) y = Mul(x, e)")
case("e = Expand(x, s) y = Tile(e, r)", (1, 1, 6), s=[3, 1], r=[1, 2, 2])
case("a, b, c = Split<axis=2, num_outputs=3>(x) y = Concat<axis=-1>(c, k, a)", (1, 4, 7), k=(1, 4, 2))
case("a, b = Split<axis=1, split=[1,3]>(x) y = Concat<axis=1>(b, a)", opset=11)
case("j = Concat<axis=0>(x, k) y = ReduceMax(j, a)", k=(2, 4, 6), a=[0])
for mode in ("constant", "edge", "reflect", "wrap"):
    case(f'y = Pad<mode="{mode}">(x, p, v)', p=[0, 1, 2, 0, 0, 3], v=0.5)
case("y = Pad<pads=[0,0,-1,0,2,1], value=1.0>(x)", opset=10)
case("y = Trilu<upper=0>(x, k)", k=1)
case("d = DepthToSpace<blocksize=2>(x) y = Neg(d)", (1, 8, 2, 3))
case('y = DepthToSpace<blocksize=2, mode="CRD">(x)', (1, 8, 2, 3))
case("y = SpaceToDepth<blocksize=2>(x)", (1, 3, 4, 6))

case("y = Slice(x, s, e, a, t)", s=[-1, 1], e=[-(2**63) + 1, 2**63 - 1], a=[2, 1], t=[-2, 2])
case("y = Slice<starts=[0,1], ends=[1,-1]>(x)", opset=9)
case(
    "p = Slice(x, d, e, a) q = Gather<axis=2>(x, i) r = Slice(x, b, c, a) u = Unsqueeze(q, a) "
    "y = Concat<axis=2>(p, u, r)",
    **{"a": [2], "b": [0], "c": [2], "d": [4], "e": [99], "i": 3},
)
case("y = Gather<axis=1>(x, i)", i=[[0, -1], [2, 2]])
case("i = ArgMax<axis=2, keepdims=0>(x) y = Gather(table, i)", table=(6, 3))
case("v, i = TopK<axis=2>(x, k) e = Exp(x) g = GatherElements<axis=2>(e, i) y = Add(g, v)", k=[3])
case(f"r = Round(x) v, b = TopK<largest=0>(r, k) {AS_FLOAT}", k=[3])
case("y = GatherND<batch_dims=1>(x, i)", i=[[[0, 1], [3, -1]]])
case('y = ScatterElements<axis=2, reduction="add">(x, i, u)', i=[[[0, -1, 0]]], u=(1, 1, 3))
case("y = Scatter<axis=1>(x, i, u)", opset=10, i=[[[2, 1]]], u=(1, 1, 2))
case("u = Gather<axis=1>(x, k) s = Squeeze(u) y = ScatterND(x, i, s)", k=[0, 1], i=[[0, 3], [0, -2]])
case("i = ArgMax<axis=2, keepdims=0>(x) y = OneHot<axis=1>(i, d, v)", d=6, v=[0.5, 2.0])
case("y = ReverseSequence<batch_axis=0, time_axis=1>(x, n)", n=[3])

case("y = Conv<pads=[1,1], strides=[2]>(x, w, b)", w=(3, 4, 3), b=(3,))
case("y = Conv<pads=[2,0,0,1], dilations=[2,1], group=2>(x, w)", IMAGE, w=(6, 2, 2, 3))
case("y = Conv(x, w)", (1, 2, 3, 4, 5), w=(3, 2, 2, 2, 2))
for padding in ('auto_pad="SAME_UPPER"', 'auto_pad="SAME_LOWER"', "pads=[1,0,0,1]", "pads=[1,1,1,1]"):
    case(f"y = Conv<{padding}, strides=[2,1]>(x, w)", IMAGE, w=(3, 4, 2, 4))
    case(f"y = ConvTranspose<{padding}, strides=[2,2]>(x, w, b)", IMAGE, w=(4, 3, 3, 3), b=(3,))
    for op in ("MaxPool<", "AveragePool<", "AveragePool<count_include_pad=1, "):
        case(f"y = {op}{padding}, kernel_shape=[2,3], strides=[2,2]>(x)", IMAGE)
case("y = ConvTranspose<strides=[3], output_padding=[1], group=2>(x, w)", w=(4, 3, 2))
case("y = MaxPool<kernel_shape=[3], strides=[2], ceil_mode=1>(x)")
case("a = GlobalAveragePool(x) m = GlobalMaxPool(x) y = Add(a, m)", IMAGE)
case("m = MatMul(x, w) y = Add(b, m)", w=(6, 3), b=(3,))
case("t = Transpose<perm=[0,2,1]>(x) m = MatMul(x, t) l = MatMul(w, m) y = MatMul(l, v)", w=(3, 4), v=(4,))
case("y = Gemm<transB=1>(x, w, b)", (1, 6), w=(3, 6), b=(3,))
case("y = Gemm(x, w, b)", (1, 6), w=(6, 3), b=(1, 3))
case("t = Transpose(x) y = Gemm<transA=1, alpha=2.0, beta=0.5>(t, w, b)", (1, 6), w=(6, 3), b=(3,))
case('y = Einsum<equation="nct,tk->nkc">(x, w)', w=(6, 3))
case("y = BatchNormalization(x, s, b, m, v)", s=(4,), b=(4,), m=(4,), v=[0.5, 1, 2, 3])
case("y = InstanceNormalization(x, s, b)", s=(4,), b=(4,))
case("y = GroupNormalization<num_groups=2>(x, s, b)", opset=21, s=(4,), b=(4,))
case("y = LayerNormalization(x, s, b)", s=(6,), b=(6,))
case("y = LayerNormalization<axis=0>(x, s)", s=(1, 4, 6))
case("y = RMSNormalization(x, s)", opset=23, s=(6,))
case("y = MeanVarianceNormalization(x)", IMAGE)
case("y = LRN<size=3, alpha=0.5>(x)", IMAGE)
case("y = Attention<is_causal=1>(x, x, x)", IMAGE, opset=23)
case("y = Attention<q_num_heads=2, kv_num_heads=2, scale=0.3>(x, x, x, m)", opset=23, m=(4, 4))
case("s = Sigmoid(x) y = Mul(s, x)")
case("d = Div(x, r) e = Erf(d) a = Add(e, o) m = Mul(x, a) y = Mul(m, h)", r=2**0.5, o=1.0, h=0.5)
case("d = Mul(x, r) e = Erf(d) a = Add(o, e) m = Mul(h, x) y = Mul(m, a)", r=0.5**0.5, o=1.0, h=0.5)
case("d = Div(x, r) e = Erf(d) a = Add(e, o) m = Mul(x, a) y = Mul(m, h)", r=2.0, o=1.0, h=0.5)


def recurrent(op, gates, settings, inputs="b", ways=1, output="all"):
    shapes = {"w": (ways, 3 * gates, 6), "r": (ways, 3 * gates, 3), "b": (ways, 6 * gates), "h": (ways, 1, 3)}
    constants = shapes | {"c": (ways, 1, 3), "p": (ways, 9), "n": np.array([3], np.int32), "s": [1, -1]}
    layer = f"all, last = {op}<hidden_size=3{settings}>(t, w, r, {inputs})"
    case(f"t = Transpose<perm=[1,0,2]>(x) {layer} y = Reshape({output}, s)", **constants)


for op, gates, usual in (("LSTM", 4, ""), ("GRU", 3, ", linear_before_reset=1"), ("GRU", 3, ""), ("RNN", 1, "")):
    recurrent(op, gates, f'{usual}, direction="reverse"')
    recurrent(op, gates, f'{usual}, direction="bidirectional"', "b, , h", ways=2)
    recurrent(op, gates, f'{usual}, direction="bidirectional"', "b, n, h", ways=2, output="last")
recurrent("LSTM", 4, "", "b, , h, c, p")
recurrent("LSTM", 4, ', activations=["HardSigmoid", "Relu", "Tanh"], activation_alpha=[0.3], activation_beta=[0.4]')
recurrent("LSTM", 4, ", clip=0.4")
recurrent("RNN", 1, ', activations=["Relu"]')

for transform in ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"):
    for mode in ("nearest", "linear", "cubic"):
        case(
            f'y = Resize<mode="{mode}", coordinate_transformation_mode="{transform}">(x, , , s)', IMAGE, s=[1, 4, 8, 4]
        )
case('y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, , s)', IMAGE, s=[1.0, 1, 2, 2])
case('y = Resize<mode="linear">(x, s)', opset=10, s=[1, 1, 1.5])
case("y = Upsample(x, s)", IMAGE, opset=9, s=[1.0, 1, 2, 3])
case("y = GridSample(x, g)", IMAGE, g=(1, 3, 2, 2))

case("y = DFT<onesided=1>(x, n)", (1, 4, 6, 1), n=8)
case("y = DFT<inverse=1, axis=1>(x)", (1, 4, 6, 2), opset=17)
for window in ("HannWindow", "HammingWindow<periodic=0>", "BlackmanWindow"):
    case(f"w = {window}(n) y = STFT(x, h, w)", (1, 32, 1), n=8, h=4)
case("y = STFT<onesided=0>(x, h, , n)", (1, 32, 1), n=8, h=4)

QUANTISED = {"s": 0.02, "z": U8(120), "t": 0.05, "u": U8(100)}
WEIGHTS = {"ws": [0.01, 0.02, 0.03], "wz": np.zeros(3, I8), "bias": np.array([300, -200, 50], np.int32)}
CODES = (20 * randn(3, 4, 6)).numpy().astype(I8)


def quantised(layer, shape=(1, 4, 6), **constants):
    case(f"q = QuantizeLinear(x, s, z) {layer} y = DequantizeLinear(o, t, u)", shape, **QUANTISED, **constants)


quantised("o = Identity(q)")
quantised("d = DequantizeLinear(q, s, z) n = Neg(d) o = QuantizeLinear(n, t, u)")
quantised("o = QLinearConv(q, s, z, w, ws, wz, t, u, bias)", w=CODES[:, :, :2], **WEIGHTS)
quantised("o = QLinearMatMul(q, s, z, w, ws, wz, t, u)", w=CODES[:, 0].T, **WEIGHTS)
quantised("o = com.microsoft.QGemm<transB=1>(q, s, z, w, ws, wz, bias, t, u)", (1, 6), w=CODES[:, 0], **WEIGHTS)
for op in ("Add", "Mul"):
    quantised(f"o = com.microsoft.QLinear{op}(q, s, z, c, k, z, t, u)", c=CODES[0, 0].astype(U8), k=0.013)
for op in ("AveragePool<kernel_shape=[3]>", "GlobalAveragePool", "LeakyRelu<alpha=0.21>", "Sigmoid"):
    quantised(f"o = com.microsoft.QLinear{op}(q, s, z, t, u)")
quantised("o = com.microsoft.QLinearGlobalAveragePool<channels_last=1>(q, s, z, t, u)", IMAGE)
quantised("o = com.microsoft.QLinearConcat<axis=1>(t, u, q, s, z, q, t, u)")
quantised("b = Greater(x, s) o = com.microsoft.QLinearWhere(b, q, s, z, q, t, u, t, u)")
case(
    "q = QuantizeLinear(x, s, z) o = com.microsoft.QLinearSoftmax<axis=-1, opset=13>(q, s, z, t, u) "
    "y = DequantizeLinear(o, t, u)",
    **QUANTISED | {"t": 1 / 256, "u": U8(0)},
)
case("q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)", s=[0.01, 0.02, 0.03, 0.04], z=np.arange(4, dtype=I8))
DYNAMIC = "q, s, z = DynamicQuantizeLinear(x) {} f = Cast<to=1>(b) y = Mul(f, s)"
case(DYNAMIC.format("b = MatMulInteger(q, w, z, wz)"), w=CODES[:, 0].T, wz=I8(3))
case(DYNAMIC.format("b = ConvInteger<pads=[1,1]>(q, w, z, wz)"), w=CODES.astype(U8), wz=U8(130))

IF = """y = If(b) <then_branch = t () => (float[1,4,6] o) {o = Exp(x)},
    else_branch = e () => (float[1,4,6] o) {o = Neg(x)}>"""
case(f"n = Size(x) b = Greater(n, k) {IF}", k=5)
case(
    "t = Transpose<perm=[1,0,2]>(x) h, all = Loop(n, go, first) <body = g (int64 i, bool on, float[1,6] a) => "
    "(bool still, float[1,6] b, float[1,6] c) { still = Identity(on) r = Gather(t, i) m = MatMul(a, w) s = Add(m, r) "
    "b = Tanh(s) c = Neg(b) }> y = Transpose<perm=[1,0,2]>(all)",
    **{"n": 4, "go": True, "first": (1, 6), "w": (6, 6)},
)
case(
    "h, y = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1], scan_output_axes=[2], body = "
    "g (float[1,6] a, float[1,6] r) => (float[1,6] b, float[1,6] c) { s = Add(a, r) b = Tanh(s) c = Neg(b) }>"
    "(first, x)",
    first=(1, 6),
)
case("s = ai.onnx.ml.Scaler<offset=[1.0], scale=[0.5]>(x) y = ai.onnx.ml.ArrayFeatureExtractor(s, i)", (1, 6), i=[4, 1])
STACKED = set(CASES)

case(f"m = ReduceMean<keepdims=0>(x) b = Greater(m, k) {IF}", k=0.0)
case("b = Greater(x, k) i = NonZero(b) f = Cast<to=1>(i) y = ReduceSum(f)", k=0.0)
case("f = Reshape(x, s) b = Greater(f, k) c = Compress(f, b) y = ReduceSum(c)", s=[-1], k=0.0)
case(
    "s = SplitToSequence<axis=1, keepdims=0>(x) n = SequenceLength(s) i = Sub(n, k) a = SequenceAt(s, i) "
    "e = SequenceEmpty() f = SequenceInsert(e, a) c = ConcatFromSequence<axis=1>(f) g = SequenceConstruct(a, c) "
    "y = ConcatFromSequence<axis=1, new_axis=1>(g)",
    k=2,
)


@pytest.mark.parametrize("name", CASES)
def test_an_operator_gives_onnxruntimes_answer(name, tmp_path):
    body, shape, options = CASES[name]
    path = save(build(body, shape, **options), tmp_path)
    model, x = load_onnx(path), randn(3, *shape[1:]).requires_grad_()
    expected = deployed(path, x)
    for count in (1, 3):
        y = model(x[:count])
        assert model.obstacle is None
        torch.testing.assert_close(y, expected[:count], atol=2e-5, rtol=1e-4, equal_nan=True)
    assert model.cache.needs_loop == (name not in STACKED)
    if y.requires_grad:
        alone = torch.cat([model(row[None]) for row in x])
        together, apart = (torch.autograd.grad(z.sin().sum(), x, materialize_grads=True)[0] for z in (y, alone))
        torch.testing.assert_close(together, apart, atol=1e-3, rtol=1e-3)


def test_every_operator_has_a_case():
    graphs = (build(body, shape, **options).graph for body, shape, options in CASES.values())
    tried = {f"{node.domain}.{node.op_type}".lstrip(".") for graph in graphs for node in graph.node}
    untried = {name for name in (*OPERATORS, *LOWERINGS) if name not in tried and not name.startswith("feint.")}
    assert untried == NEWEST | {"ai.onnx.ml.ZipMap", "com.microsoft.DynamicQuantizeLSTM"}  # in the other files
