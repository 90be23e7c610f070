"""Parametrises conformance tests over a folder of reference data, which may be absent."""

import json

import pytest


def one_test_per_record(metafunc, argument, file, key, name):
    if argument not in metafunc.fixturenames:
        return
    path = metafunc.config.getoption("--reference-data") / file
    if path.exists():
        records = json.loads(path.read_text("utf-8"))[key]
        cases = [pytest.param(record, id=name(k, record)) for k, record in enumerate(records)]
    else:
        reason = f"{path} is absent; name the folder with --reference-data"
        cases = [pytest.param(None, marks=pytest.mark.skip(reason=reason))]
    metafunc.parametrize(argument, cases)
