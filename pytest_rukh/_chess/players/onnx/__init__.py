"""ONNX exports as players."""
