"""Policies trained elsewhere: ONNX models and Stable-Baselines3 zips."""
