"""The second suite: files as people ship them, with trained weights, on real input."""
