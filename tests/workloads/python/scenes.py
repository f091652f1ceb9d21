"""Scenes for jitprof's tests: scenes.py SCENE. Each prints "ready" and runs until it is killed."""
import gc
import os
import sys
import threading
import time
import zlib


def spin(rounds):
    total = 0
    for number in range(rounds): total += number * number  # the tests know this line
    return total


class Shop:
    def heavy(self):
        return spin(3000)

    def light(self):
        return spin(1000)


def shares():
    shop = Shop()
    while True:
        shop.heavy()
        shop.light()


def rank(item):
    return spin(300)


def numbers():
    while True:
        yield spin(3000)


def squeeze(data):
    return zlib.compress(data)


def mixed():
    """Python under a builtin, in a generator, and over a native library."""
    data, source = os.urandom(8000), numbers()
    while True:
        sorted(range(10), key=rank)
        next(source)
        squeeze(data)


def identity(item):
    return item


def flickers():
    """Enters and leaves the interpreter's loop as often as can be."""
    while True:
        sum(number for number in range(3000))
        sorted(range(1000), key=identity)


def 働く():
    spin(100000)


def threads():
    """Threads that live for some milliseconds, beside one that lasts."""
    threading.Thread(target=shares, name="the thread with a very long name é").start()
    print("ready", flush=True)
    while True:
        brief = threading.Thread(target=働く)
        brief.start()
        brief.join()


def child():
    spin(100000)
    os._exit(0)


def forks():
    while True:
        if os.fork() == 0:
            child()
        os.wait()


def reuse():
    """Two functions take turns at the same addresses, each under a caller of its own."""

    def run(name):
        space = {"spin": spin}
        exec("def made_for_%s(): spin(3000)" % name, space)
        space.pop("made_for_" + name)()

    def even():
        run("even")

    def uneven():
        run("uneven")

    while True:
        even()
        uneven()


def descend(depth):
    if depth:
        descend(depth - 1)
    print("ready", flush=True)
    while True:
        spin(100000)


def deep():
    sys.setrecursionlimit(100000)
    descend(int(sys.argv[2]))


def collects():
    kept = [[] for _ in range(200000)]
    print("ready", flush=True)
    while kept:
        gc.collect()


def nap():
    time.sleep(0.005)


def waits():
    while True:
        nap()
        print("napped", flush=True)


def until():
    while not os.path.exists(sys.argv[2]) and time.process_time() < 100:
        spin(100000)


def calls_go():
    import ctypes

    library = ctypes.CDLL(sys.argv[2])
    print("ready", flush=True)
    while True:
        library.c_outer()


def remaps():
    """Maps a page of the interpreter's code a second time, below the first."""
    import ctypes

    code = next(line.split() for line in open("/proc/self/maps") if " r-xp " in line)
    arguments = 1 << 20, 4096, 5, 2, os.open(code[5], os.O_RDONLY), int(code[2], 16)
    assert ctypes.CDLL(None).mmap(*map(ctypes.c_long, arguments)) == 1 << 20
    print("ready", flush=True)
    shares()


if __name__ == "__main__":
    if sys.argv[1] not in ("deep", "collects", "threads", "calls_go", "remaps"):
        print("ready", flush=True)
    globals()[sys.argv[1]]()
