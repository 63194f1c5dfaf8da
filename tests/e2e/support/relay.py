"""The process of a stdio mock. It joins its standard streams to the mock inside the test."""

import _thread
import json
import os
import socket
import sys


def pass_input():
    try:
        while data := os.read(0, 1 << 20):
            link.sendall(data)
        link.shutdown(socket.SHUT_WR)
    except OSError:
        pass


link = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
facts = {"pid": os.getpid(), "env": dict(os.environ), "cwd": os.getcwd()}
link.sendall(json.dumps(facts).encode() + b"\n")
_thread.start_new_thread(pass_input, ())
orders = link.makefile("rb")
while head := orders.readline():
    descriptor, size = map(int, head.split())
    stream = sys.stdout.buffer if descriptor == 1 else sys.stderr.buffer
    stream.write(orders.read(size))
    stream.flush()
os._exit(0)
