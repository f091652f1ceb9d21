"""Two threads that block for good: one in a socket, and the first one at a lock."""
import socket
import threading


def await_reply():
    near, _far = socket.socketpair()
    near.recv(1)


def take_lock():
    lock = threading.Lock()
    lock.acquire()
    print("ready", flush=True)
    lock.acquire()


threading.Thread(target=await_reply).start()
take_lock()
