"""A model as an ONNX graph that takes raw inputs and gives the columns of `predict`. It needs an extra."""
