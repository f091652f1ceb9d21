"""Stays on one line for good, below a builtin and a generator. The tests know its line numbers."""
import os


def leaf(item):
    os.write(1, b"ready\n")
    while item: item = item % 1000 + 1


def middle():
    yield sorted([1], key=leaf)


def outer():
    return next(middle())


outer()
