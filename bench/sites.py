"""Models of the sizes that sites run, as ONNX graphs on 14 inputs. The networks are not trained.

Each is written as its peers run it fastest: a recurrent one takes and returns its state, and the
convolutions have no padding, so that no column is computed in vain.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from sklearn.ensemble import RandomForestRegressor

INPUTS = 14
WINDOW = 63  # Frames, which is all that five convolutions of 3 with doubling dilations reach.


class _Graph:
    def __init__(self, *shape: int) -> None:
        self.random, self.nodes, self.constants = np.random.default_rng(0), [], []
        self.inputs, self.states = {"x": shape}, {}

    def weights(self, *shape: int, fan_in: int) -> np.ndarray:
        return self.random.normal(0, fan_in**-0.5, shape).astype(np.float32)

    def add(self, kind: str, *reads, outputs: int = 1, **attributes) -> str:
        """The name of its first output. The others end in 1 and 2, in place of 0."""
        names = [read if isinstance(read, str) else self._constant(read) for read in reads]
        made = [f"{kind}{len(self.nodes)}_{n}" for n in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, made, **attributes))
        return made[0]

    def _constant(self, value) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"w{len(self.constants)}"))
        return self.constants[-1].name

    def dense(self, x: str, inputs: int, units: int) -> str:
        weights = self.weights(units, inputs, fan_in=inputs), self.weights(units, fan_in=inputs)
        return self.add("Gemm", x, *weights, transB=1)

    def recurrent(self, kind: str, x: str, inputs: int, units: int, **attributes) -> str:
        gates, count = (3 * units, 1) if kind == "GRU" else (4 * units, 2)
        shapes = (gates, inputs), (gates, units), (2 * gates,)
        weights = [self.weights(1, *shape, fan_in=units) for shape in shapes]
        states = {f"state{len(self.inputs) + n}": (1, 1, units) for n in range(count)}
        attributes |= {"outputs": 1 + count, "hidden_size": units}
        stem = self.add(kind, x, *weights, "", *states, **attributes)[:-1]
        self.inputs |= states
        self.states |= {f"{stem}{1 + n}": (1, 1, units) for n in range(count)}
        return self.add("Squeeze", f"{stem}0", [1])

    def chance(self, x: str, width: int) -> onnx.ModelProto:
        flat = self.add("Reshape", x, [1, width])
        return self.model(self.add("Sigmoid", self.dense(flat, width, 1)))

    def model(self, output: str) -> onnx.ModelProto:
        inputs, outputs = (
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in each]
            for each in (self.inputs.items(), ({output: (1, 1)} | self.states).items())
        )
        graph = helper.make_graph(self.nodes, "site", inputs, outputs, self.constants)
        versions = [helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx.ml", 3)]
        return helper.make_model(graph, opset_imports=versions, ir_version=10)


def dense() -> onnx.ModelProto:
    graph, x = _Graph(1, INPUTS), "x"
    for inputs in INPUTS, 128, 128:
        x = graph.add("Relu", graph.dense(x, inputs, 128))
    return graph.chance(x, 128)


def gru() -> onnx.ModelProto:
    graph = _Graph(1, 1, INPUTS)
    return graph.chance(graph.recurrent("GRU", "x", INPUTS, 64, linear_before_reset=1), 64)


def lstm() -> onnx.ModelProto:
    graph = _Graph(1, 1, INPUTS)
    first = graph.recurrent("LSTM", "x", INPUTS, 200)
    return graph.chance(graph.recurrent("LSTM", first, 200, 200), 200)


def convolutions() -> onnx.ModelProto:
    graph, x = _Graph(1, INPUTS, WINDOW), "x"
    for layer, inputs in enumerate([INPUTS, 32, 32, 32, 32]):
        weights = graph.weights(32, inputs, 3, fan_in=inputs), graph.weights(32, fan_in=100)
        x = graph.add("Relu", graph.add("Conv", x, *weights, dilations=[2**layer]))
    return graph.chance(x, 32)


def fitted_forest(rows: np.ndarray) -> RandomForestRegressor:
    """500 trees of 256 leaves, fitted to a noisy rule, so that they grow deep and unevenly."""
    disrupts = rows[:, :4].sum(axis=1) + np.random.default_rng(0).normal(0, 2, len(rows)) > 1
    forest = RandomForestRegressor(500, max_leaf_nodes=256, max_features="sqrt", random_state=0)
    return forest.fit(rows, disrupts)


def forest(fitted: RandomForestRegressor) -> onnx.ModelProto:
    trees = [each.tree_ for each in fitted.estimators_]
    left, right, features, splits, values = (
        np.concatenate([getattr(tree, name).ravel() for tree in trees])
        for name in ("children_left", "children_right", "feature", "threshold", "value")
    )
    tree = np.repeat(range(len(trees)), [each.node_count for each in trees])
    node, leaves = np.concatenate([range(each.node_count) for each in trees]), left < 0
    columns = {
        "nodes_treeids": tree,
        "nodes_nodeids": node,
        "nodes_modes": np.where(leaves, "LEAF", "BRANCH_LEQ"),
        "nodes_featureids": features.clip(0),
        "nodes_values": splits,
        "nodes_truenodeids": left.clip(0),
        "nodes_falsenodeids": right.clip(0),
        "target_treeids": tree[leaves],
        "target_nodeids": node[leaves],
        "target_ids": 0 * node[leaves],
        "target_weights": values[leaves] / len(trees),
    }
    graph, fields = _Graph(1, INPUTS), {name: each.tolist() for name, each in columns.items()}
    return graph.model(
        graph.add("TreeEnsembleRegressor", "x", domain="ai.onnx.ml", n_targets=1, **fields)
    )


NETWORKS = {
    "Dense, 3 layers of 128": dense,
    "GRU of 64": gru,
    "Two LSTMs of 200": lstm,
    "Five dilated convolutions": convolutions,
}
