"""A trained team as ONNX files, with a description of their inputs."""
