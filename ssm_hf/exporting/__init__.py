"""The live step as an ONNX file."""
