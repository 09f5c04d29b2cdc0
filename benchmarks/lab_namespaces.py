"""Tries a lab across network namespaces of its own, with a delay between them. It needs Linux and root.

python -m benchmarks.lab_namespaces MODELS [transfer|large|cut]

The hub, two members and the caller each get a namespace, a home and a temporary folder. Their veth links end in a fifth
namespace, where a relay passes frames on late, as not every kernel has netem.
"""

import json
import os
import select
import socket
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from benchmarks.commands import ROOFLIGHT
from benchmarks.common import model_path, print_table

DELAY_S = 0.025  # each way
ADDRESSES = {"hub": "192.0.2.1", "a": "192.0.2.2", "b": "192.0.2.3", "caller": "192.0.2.4"}
PREFIX = f"rooflight-{os.getpid()}-"
_ALL_PROTOCOLS, _SOL_PACKET, _VNET_HEADER, _IGNORE_OUTGOING, _FORCE_BUFFER = 3, 263, 15, 23, 33
_HEADER_BYTES = 10  # It lets the kernel's large, unsplit frames pass as they are.


def relay() -> None:
    """Acts as a network switch that holds every frame for `DELAY_S`."""
    ports = []
    for name in ADDRESSES:
        port = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(_ALL_PROTOCOLS))
        port.setsockopt(_SOL_PACKET, _VNET_HEADER, 1)
        port.setsockopt(_SOL_PACKET, _IGNORE_OUTGOING, 1)
        port.setsockopt(socket.SOL_SOCKET, _FORCE_BUFFER, 64 << 20)
        port.bind((f"to-{name}", _ALL_PROTOCOLS))
        ports.append(port)
    port_of, held = {}, deque()
    while True:
        for port in select.select(ports, [], [], max(0, held[0][0] - time.monotonic()) if held else None)[0]:
            with suppress(OSError):  # The link is down.
                frame = port.recv(1 << 17)
                receiver, sender = (frame[start : start + 6] for start in (_HEADER_BYTES, _HEADER_BYTES + 6))
                port_of[sender] = port
                onward = [port_of[receiver]] if receiver in port_of else [each for each in ports if each is not port]
                held.extend((time.monotonic() + DELAY_S, each, frame) for each in onward)
        while held and held[0][0] <= time.monotonic():
            _, port, frame = held.popleft()
            with suppress(OSError):
                port.send(frame)


def ip(*words: str) -> None:
    subprocess.run(["ip", *words], check=True)


class Trial:
    def __init__(self, stack: ExitStack) -> None:
        self.stack, self.folder = stack, Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.key = str(self.folder / "lab.key")
        for name in ("wire", *ADDRESSES):
            ip("netns", "add", PREFIX + name)
            stack.callback(ip, "netns", "delete", PREFIX + name)
            (self.folder / name).mkdir()
        for name, address in ADDRESSES.items():
            ip(
                "-n",
                f"{PREFIX}wire",
                "link",
                "add",
                f"to-{name}",
                "type",
                "veth",
                "peer",
                "eth0",
                "netns",
                PREFIX + name,
            )
            ip("-n", PREFIX + name, "address", "add", f"{address}/24", "dev", "eth0")
            ip("-n", PREFIX + name, "link", "set", "eth0", "up")
            ip("-n", PREFIX + name, "link", "set", "lo", "up")
            self.set_link(name, "up")
        self.start("wire", sys.executable, "-c", "from benchmarks.lab_namespaces import relay; relay()")
        self.start("hub", ROOFLIGHT, "lab", "start", self.key, "--host", ADDRESSES["hub"])
        self.wait_for("hub", "The hub is at")
        for name in "ab":
            self.start(name, ROOFLIGHT, "lab", "join", self.key, "--name", name)
        for name in "ab":
            self.wait_for(name, "Joined")

    def set_link(self, name: str, state: str) -> None:
        ip("-n", f"{PREFIX}wire", "link", "set", f"to-{name}", state)

    def start(self, name: str, *command: object) -> subprocess.Popen[bytes]:
        home = str(self.folder / name)
        environment = os.environ | {"ROOFLIGHT_HOME": home, "TMPDIR": home, "ROOFLIGHT_LAB": self.key}
        with Path(home, "printed").open("wb") as printed:
            words = ["ip", "netns", "exec", PREFIX + name, *map(str, command)]
            process = self.stack.enter_context(subprocess.Popen(words, env=environment, stdout=printed))
        self.stack.callback(process.terminate)
        return process

    def printed(self, name: str) -> str:
        return (self.folder / name / "printed").read_text()

    def wait_for(self, name: str, text: str, times: int = 1) -> float:
        began = time.monotonic()
        while self.printed(name).count(text) < times:
            assert time.monotonic() - began < 180, self.printed(name)
            time.sleep(0.1)
        return time.monotonic() - began

    def received_mb(self, name: str) -> float:
        words = ["ip", "-n", PREFIX + name, "-json", "-stats", "link", "show", "eth0"]
        return json.loads(subprocess.check_output(words))[0]["stats64"]["rx"]["bytes"] / 1e6

    def profile_twice(self, title: str, model: str) -> Iterator[tuple[str, str]]:
        for which in ("first", "again"):
            before_mb, began = self.received_mb("a"), time.monotonic()
            assert self.start("caller", ROOFLIGHT, "profile", model, "--on", "a", "--json").wait() == 0
            sent = (
                f"a received {self.received_mb('a') - before_mb:,.1f} MB, and b {self.received_mb('b'):.1f} MB in all"
            )
            yield f"{title}, {which}", f"{time.monotonic() - began:.1f} s; {sent}"

    def transfer(self) -> Iterator[tuple[str, str]]:
        yield from self.profile_twice("MiniLM", model_path("MiniLM"))

    def large(self) -> Iterator[tuple[str, str]]:
        yield from self.profile_twice("2.4 GB of weights", synthetic_large_model(self.folder))

    def cut(self) -> Iterator[tuple[str, str]]:
        """The link goes silent, which unlike a killed process closes no connection."""
        sizes = ("--dim", "height=32,64,96", "--dim", "width=32,64", "--runs", "5")
        sweep = self.start("caller", ROOFLIGHT, "sweep", "sample:mobilenet-v2", *sizes, "--on", "a+b", "--json")
        self.wait_for("b", "Measuring", 2)
        time.sleep(0.7)  # for its first cell to be fetched
        self.set_link("b", "down")
        yield "b's link is cut in its second cell", f"the hub drops b after {self.wait_for('hub', 'b left'):.0f} s"
        assert sweep.wait() == 0
        cells = json.loads(self.printed("caller"))["cells"]
        yield "The sweep's 6 cells", "measured on " + ", ".join(cell["error"] or cell["machine"] for cell in cells)
        self.set_link("b", "up")
        yield "The link is restored", f"b joins again after {self.wait_for('b', 'Joined', 2):.0f} s"


def synthetic_large_model(folder: Path) -> str:
    """Sums a row of each of three tables, which share one weights file."""
    rows, width, tables = 200_000, 1000, []
    with (folder / "large.data").open("wb") as file:
        for number in range(3):
            table = TensorProto(name=f"table{number}", data_type=TensorProto.FLOAT, dims=[rows, width])
            table.data_location = TensorProto.EXTERNAL
            for key, value in {"location": "large.data", "offset": file.tell(), "length": 4 * rows * width}.items():
                table.external_data.add(key=key, value=str(value))
            np.random.default_rng(number).random((rows, width), np.float32).tofile(file)
            tables.append(table)
    nodes = [helper.make_node("Gather", [table.name, "ids"], [f"{table.name}.row"]) for table in tables]
    nodes.append(helper.make_node("Sum", [node.output[0] for node in nodes], ["y"]))
    ids = helper.make_tensor_value_info("ids", TensorProto.INT64, [128])
    graph = helper.make_graph(
        nodes, "large", [ids], [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)], tables
    )
    onnx.save(
        helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)]), folder / "large.onnx"
    )
    return str(folder / "large.onnx")


def main() -> None:
    with ExitStack() as stack:
        trial = Trial(stack)
        steps = (row for name in sys.argv[2:] or ("transfer", "large", "cut") for row in getattr(trial, name)())
        print_table(
            f"A lab with a round trip of {2000 * DELAY_S:g} ms between any two machines", ("Step", "Outcome"), steps
        )


if __name__ == "__main__":
    main()
