from pathlib import Path


def pytest_addoption(parser):
    parser.addoption(
        "--reference-data",
        type=Path,
        default=Path(__file__).parents[2] / "shared" / "data",
        help="a folder with golden/ and api_examples.json, for tests/conformance",
    )
