"""`Ops` as an ONNX graph that needs only ONNX Runtime.

graph.py: The graph that is being built, and its tensors.
ops.py: The operations. Those that need more code are in trees.py, text.py and keras_graph.py.
categories.py: Reads category cells, which ONNX cannot hash.
runtime.py, size.py: Load a graph, and estimate its size before it is built.
quick_trees.py: Lends ONNX Runtime's trees to the NumPy back end.
"""
