"""Reads a job directory as docs/formats.md specifies it, with none of Reprise's code.

It takes XXH3 and LZ4 from their own libraries, and has `capnp` apply the schemas.
"""

import ctypes
import json
import struct
import subprocess

from support import ROOT

MAGIC = b"REPRISE\n"
LEAF_BYTES = 16384
SCHEMAS = {
    "Manifest": "checkpoint/store/manifest.capnp",
    "PackIndex": "checkpoint/store/manifest.capnp",
    "TraceBlock": "common/protocol/trace.capnp",
    "StepShapes": "common/protocol/trace.capnp",
    "MpiState": "common/protocol/mpi_state.capnp",
    "SocketImage": "checkpoint/process/sockets/sockets.capnp",
}
POLICY_ARRAYS = [
    *(f"{layer}_{part}" for layer in ("first", "second", "last") for part in ("weights", "biases")),
    "least",
    "most",
]


class Digest(ctypes.Structure):
    _fields_ = [("low", ctypes.c_uint64), ("high", ctypes.c_uint64)]


XXHASH = ctypes.CDLL("libxxhash.so.0")
XXHASH.XXH3_128bits.restype = Digest
XXHASH.XXH3_64bits.restype = ctypes.c_uint64
LZ4 = ctypes.CDLL("liblz4.so.1")


class Damaged(Exception):
    pass


def digest(data):
    return bytes(XXHASH.XXH3_128bits(data, ctypes.c_size_t(len(data))))


def chunk_hash(data):
    leaves = [data[at : at + LEAF_BYTES] for at in range(0, len(data), LEAF_BYTES)]
    digests = [digest(leaf.ljust(LEAF_BYTES, b"\0")) for leaf in leaves]
    return digest(b"".join(digests) + len(data).to_bytes(16, "little"))


def hash_in(chunk):
    return struct.pack("<QQ", int(chunk["hash"]["low"]), int(chunk["hash"]["high"]))


def convert(way, kind, data):
    command = ["capnp", "convert", way, f"-I{ROOT}", ROOT / SCHEMAS[kind], kind]
    return subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout


def decode(kind, message):
    """Numbers of 64 bits come as strings, and a list or a struct that was never set is absent."""
    return json.loads(convert("binary:json", kind, message))


def seal(version, message):
    covered = MAGIC + struct.pack("<Q", version) + message
    return covered + digest(covered)


def unseal(sealed):
    """The format and the message."""
    if not sealed.startswith(MAGIC) or digest(sealed[:-16]) != sealed[-16:]:
        raise Damaged("envelope")
    return struct.unpack_from("<Q", sealed, 8)[0], sealed[16:-16]


def decode_sealed(kind, sealed):
    return decode(kind, unseal(sealed)[1])


def split_pack(pack):
    """Its chunks' bytes, and its enveloped index."""
    index_at = len(pack) - 8 - int.from_bytes(pack[-8:], "little")
    return pack[:index_at], pack[index_at:-8]


def chunks_in(pack):
    """By their hashes."""
    body, index = split_pack(pack)
    chunks = {}
    for chunk in decode_sealed("PackIndex", index)["chunks"]:
        at, size, packed = int(chunk["offset"]), chunk["sizeBytes"], chunk["packedBytes"]
        data = body[at : at + (packed or size)]
        if packed:
            room = ctypes.create_string_buffer(size)
            if LZ4.LZ4_decompress_safe(data, room, len(data), size) != size:
                raise Damaged(f"block at {at}")
            data = room.raw
        if chunk_hash(data) != hash_in(chunk):
            raise Damaged(f"chunk at {at}")
        chunks[hash_in(chunk)] = data
    return chunks


def pack_name(number):
    return f"{number >> 32:08}-{number >> 12 & 0xFFFFF}-{number & 0xFFF}.pack"


class Store:
    def __init__(self, job):
        self.folder = job / "store"
        self.packs = {}

    def manifest_files(self):
        return {int(path.stem): path for path in sorted(self.folder.glob("manifests/*.manifest"))}

    def manifests(self):
        files = self.manifest_files().items()
        return {number: decode_sealed("Manifest", path.read_bytes()) for number, path in files}

    def pack_of(self, chunk):
        return self.folder / "packs" / pack_name(int(chunk["pack"]))

    def chunk(self, chunk):
        path = self.pack_of(chunk)
        if path not in self.packs:
            self.packs[path] = chunks_in(path.read_bytes())
        return self.packs[path][hash_in(chunk)]

    def files(self, rank):
        return {file["name"]: b"".join(map(self.chunk, file["chunks"])) for file in rank["files"]}


def json_lines(path):
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]]


def trace_blocks(data):
    while data:
        mark, size = struct.unpack_from("<8sQ", data)
        if mark != b"RPRTRACE":
            raise Damaged("trace")
        yield decode_sealed("TraceBlock", data[16 : 16 + size])
        data = data[16 + size :]


def path_hash(path):
    value = 0x6C62272E07BB014262B821756295C58D
    for byte in path:
        value = (value ^ byte) * (2**88 + 0x13B) % 2**128
    return f"{value:032x}"


def journal_entry(file):
    """The path, the kind, the size, and the data if there is any."""
    data = file.read_bytes()
    magic, kind, _mode, path_bytes, size = struct.unpack_from("<4sIIIQ", data)
    path = data[48 : 48 + path_bytes]
    if magic != b"RFJ1" or file.stem != path_hash(path):
        raise Damaged(file)
    kinds = ["absent", "file", "directory", "link", "length"]
    return path.decode(), kinds[kind], size, data[8192:]


def policy_checksum(policy):
    numbers = [number for name in POLICY_ARRAYS for number in policy[name]]
    data = struct.pack(f"<{len(numbers)}f", *numbers)
    return f"{XXHASH.XXH3_64bits(data, ctypes.c_size_t(len(data))):016x}"
