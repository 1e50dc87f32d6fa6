"""Tests and measurements on a machine with a GPU, from the package that scripts/gpu-package builds."""
