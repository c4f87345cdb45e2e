"""A bare TCP exchange over loopback, in the pattern of sync steps. Prints the server's CPU seconds a step."""

from __future__ import annotations

import argparse
import multiprocessing
import socket
import time


def client(port: int, size: int, steps: int) -> None:
    buffer = bytearray(size)
    with socket.create_connection(("127.0.0.1", port)) as connection:
        for _ in range(steps):
            connection.sendall(buffer)
            receive(connection, buffer)


def receive(connection: socket.socket, buffer: bytearray) -> None:
    if connection.recv_into(buffer, len(buffer), socket.MSG_WAITALL) != len(buffer):
        raise SystemExit("the connection ended early")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("clients", "size", "steps"):
        parser.add_argument(name, type=int)
    args = parser.parse_args()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for _ in range(args.clients):
            port = listener.getsockname()[1]
            multiprocessing.Process(target=client, args=(port, args.size, args.steps), daemon=True).start()
        peers = [(listener.accept()[0], bytearray(args.size)) for _ in range(args.clients)]
    began = time.process_time()
    for _ in range(args.steps):
        for connection, buffer in peers:
            receive(connection, buffer)
        for connection, buffer in peers:
            connection.sendall(buffer)
    print((time.process_time() - began) / args.steps)
    for child in multiprocessing.active_children():
        child.join()


if __name__ == "__main__":
    main()
