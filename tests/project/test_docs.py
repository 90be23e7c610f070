"""The manual's examples run, its links lead somewhere, and what is generated is current."""

import re
import shlex
from pathlib import Path

import pytest

import ascendsim
import generate
from command import ascendsim_command, python_script

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "examples" / "course" / "README.md"]
)
OLD_MANUAL = ROOT / "tests" / "data" / "manual_0.1.0"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)


def links(page):
    return re.findall(r"\]\(([^)]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))


def anchors(page):
    """As GitHub and its kin make them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def run_examples(page, folder):
    if code := blocks(page, "python"):
        (folder / "page.py").write_text("\n".join(code), "utf-8")
        python_script(folder / "page.py")
    for line in "".join(blocks(page, "console")).splitlines():
        ascendsim_command(*shlex.split(line.removeprefix("$ ascendsim")), cwd=folder)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_page(page, tmp_path):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        if anchor:
            assert anchor in anchors(target), link
    run_examples(page, tmp_path)


@pytest.mark.parametrize("page", sorted(OLD_MANUAL.iterdir()), ids=lambda page: page.name)
def test_the_examples_of_the_first_release_still_run(page, tmp_path):
    assert blocks(page, "python") or blocks(page, "console")
    run_examples(page, tmp_path)


def test_the_changelog_opens_with_this_version():
    headings = re.findall(r"^## ([\d.]+)", prose(ROOT / "CHANGELOG.md"), re.M)
    assert headings[0] == ascendsim.__version__


def test_the_readme_leads_to_every_page():
    pages = {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")}
    assert pages <= set(links(ROOT / "README.md"))


def test_the_architecture_names_files_that_exist():
    folders = [ROOT / name for name in ("isa", "simulator", "tests")]
    files = [path.as_posix() for folder in folders for path in folder.rglob("*.*")]
    named = re.findall(r"`([\w/]+\.(?:py|toml))`", prose(ROOT / "docs" / "architecture.md"))
    assert named
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []


def what_twins_share(page):
    code = "".join(blocks(page, "sh") + blocks(page, "python"))
    return {
        "code without comments": re.sub(r" +#.*", "", code),
        "commands": re.findall(r"`([^`]+)`", " ".join(prose(page).split())),
        "percentages": re.findall(r"[\d.]+%", prose(page)),
        "links": [link for link in links(page) if not link.startswith("README")],
    }


def test_the_chinese_readme_is_a_twin():
    assert what_twins_share(ROOT / "README.zh.md") == what_twins_share(ROOT / "README.md")


@pytest.mark.parametrize("manual", [ROOT / "docs", OLD_MANUAL], ids=lambda path: path.name)
def test_the_documented_device_file_opens(manual, tmp_path):
    (tmp_path / "part.toml").write_text(blocks(manual / "devices.md", "toml")[0])
    assert ascendsim.device(tmp_path / "part.toml").ub_bytes == 507904


@pytest.mark.parametrize(
    ("name", "phrase"),
    [("vector_add", "all 1000003 elements are equal"), ("sum_across_cores", "sums:")],
)
def test_examples(name, phrase):
    assert phrase in ascendsim_command("run", ROOT / "examples" / f"{name}.py").stdout


def test_generated_files_are_current():
    for path, text in generate.quick_files().items():
        assert (ROOT / path).read_text("utf-8") == text, f"{path} is stale: run `make generate`"
