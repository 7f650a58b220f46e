"""`Ops` as an ONNX graph that needs only ONNX Runtime."""
