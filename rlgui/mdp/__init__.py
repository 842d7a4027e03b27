"""Finite Markov decision processes as sparse arrays: construction, sampling and exact solution."""
