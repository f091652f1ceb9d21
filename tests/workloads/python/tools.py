"""A real program's work, from the standard library: it parses, compares and formats source files.
It prints CLOCK_MONOTONIC in nanoseconds after each unit."""
import ast
import difflib
import inspect
import io
import json
import pprint
import shlex
import textwrap
import time
import tokenize

SOURCE = textwrap.dedent(inspect.getsource(textwrap.TextWrapper._wrap_chunks))


def unit():
    again = ast.unparse(ast.parse(SOURCE))
    tokens = [token.string for token in tokenize.generate_tokens(io.StringIO(again).readline)]
    difflib.SequenceMatcher(None, SOURCE.split(), tokens).get_opcodes()
    pprint.pformat(json.loads(json.dumps({"tokens": tokens[:100]}, indent=1)))
    shlex.split(shlex.join(tokens[:100]))


def serve(depth):
    """Works as deep in its stack as a web framework would."""
    if depth:
        return relay(depth - 1)
    while True:
        unit()
        print(time.monotonic_ns(), flush=True)


def relay(depth):
    return serve(depth)


print("ready", flush=True)
serve(10)
