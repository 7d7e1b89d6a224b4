"""Marks for tests that need a GPU; `pytest -m cuda` selects them."""

import pytest

needs_gpu = pytest.mark.cuda
CUDA = pytest.param("cuda", marks=needs_gpu)
