"""Compiler plumbing. Only this folder uses the internals of numba."""
