"""ONNX graphs, built by hand in the forms that the usual exporters write."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import rtpredict
from tests.engine.rigs import engine, shot

ML = {"Scaler", "ZipMap", "Normalizer", "Imputer", "LinearClassifier", "ArrayFeatureExtractor"}
NAMES = ["a", "b", "c"]


class Graph:
    """`graph.Relu(x)` adds that operator. An array among the inputs becomes an initializer."""

    def __init__(self, shape=(None, 3), dtype=np.float32, ml_version=3):
        self.random, self.dtype, self.ml_version = np.random.default_rng(0), dtype, ml_version
        self.nodes, self.initializers, self.inputs = [], [], []
        self.x = self.input("x", shape)

    def input(self, name, shape):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def weights(self, *shape):
        return self.random.normal(0, 0.6, shape)

    def _named(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(self.dtype) if array.dtype.kind == "f" else array
        self.initializers.append(numpy_helper.from_array(array, f"w{len(self.initializers)}"))
        return self.initializers[-1].name

    def __getattr__(self, kind):
        def add(*inputs, outputs=1, **attributes):
            names = [f"{kind}{len(self.nodes)}_{n}" for n in range(outputs)]
            domain = "ai.onnx.ml" if kind in ML or kind.startswith(("Tree", "SVM")) else ""
            inputs = list(map(self._named, inputs))
            self.nodes.append(helper.make_node(kind, inputs, names, domain=domain, **attributes))
            return names if outputs > 1 else names[0]

        return add

    def dense(self, x, inputs, units):
        return self.Add(self.MatMul(x, self.weights(inputs, units)), self.weights(units))

    def chance(self, x, inputs):
        return self.Sigmoid(self.dense(x, inputs, 1))

    def cell(self, kind, x, inputs, units, *more, **attributes):
        """The outputs of an RNN, a GRU or an LSTM."""
        gates = {"RNN": 1, "GRU": 3, "LSTM": 4}[kind]
        ways = 1 + ("bi" in attributes.get("direction", ""))
        shapes = [(gates * units, inputs), (gates * units, units), (2 * gates * units,)]
        weights = [self.weights(ways, *shape) for shape in shapes]
        add = getattr(self, kind)
        return add(
            x, *weights, *more, outputs=2 + (kind == "LSTM"), hidden_size=units, **attributes
        )

    def save(self, folder, *outputs, **options):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))

        def described(name):
            if not name.startswith("ZipMap"):
                return helper.make_tensor_value_info(name, kind, None)
            chances = helper.make_tensor_type_proto(kind, [])
            classes = helper.make_map_type_proto(TensorProto.INT64, chances)
            return helper.make_value_info(name, helper.make_sequence_type_proto(classes))

        outputs = list(map(described, outputs))
        graph = helper.make_graph(self.nodes, "test", self.inputs, outputs, self.initializers)
        versions = [helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx.ml", self.ml_version)]
        model = helper.make_model(graph, opset_imports=versions, ir_version=10)
        onnx.save(model, folder / "graph.onnx", **options)
        return folder / "graph.onnx"


def tree_attributes(mode="BRANCH_LEQ", prefix="class", targets=(0,), trees=9, low=0.0):
    """Trees of two splits, whose nodes are numbered in no useful order."""
    random = np.random.default_rng(0)
    leaves = [(t, node, target) for t in range(trees) for node in (1, 3, 4) for target in targets]
    return {
        "nodes_treeids": np.repeat(range(trees), 5).tolist(),
        "nodes_nodeids": [0, 1, 2, 3, 4] * trees,
        "nodes_modes": [mode, "LEAF", mode, "LEAF", "LEAF"] * trees,
        "nodes_truenodeids": [2, 0, 3, 0, 0] * trees,
        "nodes_falsenodeids": [1, 0, 4, 0, 0] * trees,
        "nodes_featureids": random.integers(3, size=5 * trees).tolist(),
        "nodes_values": random.normal(1, 0.3, 5 * trees).tolist(),
        f"{prefix}_treeids": [tree for tree, _, _ in leaves],
        f"{prefix}_nodeids": [node for _, node, _ in leaves],
        f"{prefix}_ids": [target for _, _, target in leaves],
        f"{prefix}_weights": random.uniform(low, 1 / trees, len(leaves)).tolist(),
    }


def imported(path, inputs=NAMES, **keywords):
    return rtpredict.import_model(path, machine="sim", inputs=inputs, threshold=0.5, **keywords)


def proved(path, **keywords):
    """The result, if it agrees with ONNX Runtime on inputs that really move the probability."""
    result = imported(path, **keywords)
    proof = result.proof
    assert proof.largest_difference < 2e-6
    assert proof.compared >= 200 and proof.highest - proof.lowest > 0.05
    return result


def chances(model, **signals):
    """The probability in each frame of a shot, from the engine."""
    return engine(model=model).run(shot(**signals)).scores["model"] * model.threshold
