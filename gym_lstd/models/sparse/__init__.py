"""Sparse fits in a dictionary of hinges, steps, labels and their products, which is never written out.

`terms` are its members, `search` finds those that a residual calls for, and `regression` selects among them.
"""
