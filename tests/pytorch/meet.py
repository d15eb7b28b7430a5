"""A rank that knows only its variables. All meet at rank 0, which prints what each has."""

import json
import os
import socket
import time

NAMES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")

own = {name: os.environ[name] for name in NAMES}
point = (own["MASTER_ADDR"], int(own["MASTER_PORT"]))
if own["RANK"] == "0":
    with socket.create_server(point) as server:
        server.settimeout(120)
        others = [
            json.load(server.accept()[0].makefile()) for _ in range(1, int(own["WORLD_SIZE"]))
        ]
    print(json.dumps(sorted([own, *others], key=lambda each: int(each["RANK"]))))
else:
    for _ in range(1200):
        try:
            with socket.create_connection(point) as connection:
                connection.sendall(json.dumps(own).encode())
            break
        except ConnectionRefusedError:
            time.sleep(0.1)
