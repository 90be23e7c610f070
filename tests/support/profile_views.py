"""Every view of a profile, as plain data that two releases can be compared by."""

import json
import os
import re
import tempfile
from pathlib import Path


def page_words(html):
    body = html[html.index("<main>") : html.index("</main>")]
    return re.sub(r"<[^>]*>", " ", body).split()


def views_of(profile):
    views = {
        "text": str(profile),
        "summary": profile.summary(),
        "timelines": [profile.timeline(core) for core in range(profile.cores)],
        "explanation": str(profile.explain()),
        "buffers": profile.buffers,
        "page": profile.html(),
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        profile.save_svg(folder / "picture.svg")
        profile.save_perfetto(folder / "perfetto.json")
        profile.save_msprof(folder).rename(folder / "msprof")
        for path in sorted(folder.rglob("*.*")):
            if path.is_file():
                text = path.read_text("utf-8")
                if path.name == "OpBasicInfo.csv":
                    text = text.replace(f",0,{os.getpid()},", ",0,PID,")
                content = json.loads(text) if path.suffix == ".json" else text
                views[path.relative_to(folder).as_posix()] = content
    return json.loads(json.dumps(views, allow_nan=False))


def lasting(views):
    """The views, less what has been mended since they were pinned, which other tests hold."""
    # Blocks in waves are no longer called cores, and their bottleneck is that of one block.
    text = re.sub(r"\d+ cores \((\d+) blocks in waves\)", r"\1 cores", json.dumps(views))
    text = re.sub(r"within a block, |; and the waves run one after another", "", text)
    views = json.loads(re.sub(r"block (\d+)", r"core \1", text))
    kept = {name: view for name, view in views.items() if not name.startswith("page")}
    # A copy that waits for memory is busy, not idle.
    sections = kept["explanation"].split("\n\n")
    sections = [x for x in sections if not x.startswith("Busy, but") and " waves, " not in x]
    lines = "\n\n".join(sections).splitlines()
    # Waves of blocks are now told of.
    kept["text"] = [line for line in kept["text"].splitlines() if " waves, " not in line]
    kept["explanation"] = [line.split() for line in lines if "memory: latency" not in line]
    # The scalar lane now shows the issuing of instructions.
    kept["timelines"] = [list(map(str.split, text.splitlines()[1:])) for text in kept["timelines"]]
    kept["picture.svg"] = [x for x in kept["picture.svg"].splitlines() if "#8a8f98" not in x]
    # Arrows have numbers for ids, and each end stands inside its slice.
    events = kept["msprof/simulator/trace.json"]["traceEvents"]
    slices = [x if x["ph"] in "XM" else x["name"] for x in events if x["name"] != "flow"]
    kept["msprof/simulator/trace.json"] = (slices, len(events))
    return kept
