"""Writes real line tables or strings, each with what Python itself says that it holds."""
import argparse
import ctypes
import dis
import struct
import sys


def put(*items):
    for item in items:
        is_number = isinstance(item, int)
        sys.stdout.buffer.write(struct.pack("<I", item if is_number else len(item)))
        sys.stdout.buffer.write(b"" if is_number else item)


def lines_of(code):
    if hasattr(code, "co_lines"):
        lines = [line or 0 for start, end, line in code.co_lines() for _ in range(start, end, 2)]
        return code.co_linetable, lines
    starts, lines = dict(dis.findlinestarts(code)), [0]
    for offset in range(0, len(code.co_code), 2):
        lines.append(starts.get(offset, lines[-1]))
    return code.co_lnotab, lines[1:]


def put_code(code):
    table, lines = lines_of(code)
    put(code.co_firstlineno, table, struct.pack("<%dI" % len(lines), *lines))
    for inner in code.co_consts:
        if hasattr(inner, "co_code"):
            put_code(inner)


if sys.argv[1] == "lines":
    far_apart = "while a:\n b(" + "\n" * 5000 + "c," * 200 + ")\n" + " d = 1;" * 300
    for source in open(argparse.__file__).read(), far_apart:
        put_code(compile(source, "specimen", "exec"))
else:
    for text in "", "plain", "caf\xe9", "働く", "a\U0001f40d", "x" * 1024:
        put(ctypes.string_at(id(text), sys.getsizeof(text)), text.encode())
    for text, shown in ("a\0b\udc80", "a\ufffdb\ufffd"), ("\xe9" * 1025, "\xe9" * 1024 + "..."):
        put(ctypes.string_at(id(text), sys.getsizeof(text)), shown.encode())
