"""Iterative solvers. Each image of a stack is solved, and stopped, by itself."""
