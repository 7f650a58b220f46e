"""The back ends that a model is exported through: TensorFlow, and ONNX.

A model's nodes are written once against the interface `Ops`. NumPy's `Ops` computes at once, while
each back end here adds the same operations to a graph.
"""
