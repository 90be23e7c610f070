"""Takes saved profiles apart and puts them together, without the code under test."""

import io
import json
import zipfile

import numpy as np


def unpack(path):
    with zipfile.ZipFile(path) as archive:
        header = json.loads(archive.read("header.json"))
        events = np.load(io.BytesIO(archive.read("events.npy")))
    return header, events


def npy_bytes(events):
    stream = io.BytesIO()
    np.save(stream, events)
    return stream.getvalue()


def pack_bytes(path, header, events):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("header.json", header)
        archive.writestr("events.npy", events)


def pack(path, header, events):
    pack_bytes(path, json.dumps(header), npy_bytes(events))
