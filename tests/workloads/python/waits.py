"""Each thread waits in one way, over and over. It prints a line each round."""
import concurrent.futures
import socket
import threading
import time

ledger, news = threading.Lock(), threading.Event()
near, far = socket.socketpair()


def enter():
    with ledger:
        pass
    time.sleep(0.001)


def read_reply():
    near.recv(1)


def await_news():
    news.wait(0.02)


def nap():
    time.sleep(0.02)


def repeat(action):
    while True:
        action()


for each in enter, read_reply, await_news:
    threading.Thread(target=repeat, args=[each], name=each.__name__, daemon=True).start()
pool = concurrent.futures.ThreadPoolExecutor(1, "pool")
line = "ready"
while True:
    with ledger:
        nap()
    far.send(b"x")
    pool.submit(time.time).result()
    print(line, flush=True)
    time.sleep(0.005)
    line = "round"
