"""Policy inference on NumPy, torch and CUDA graphs."""
