"""Every view of a profile, as plain data that two releases can be compared by."""

import json
import os
import re
import tempfile
from pathlib import Path


def page_data(html):
    held = re.search(r'<script type="application/json" id="data">(.*?)</script>', html, re.S)
    return json.loads(held[1])


def page_words(html):
    body = html[html.index("<main>") : html.index("</main>")]
    return re.sub(r"<[^>]*>", " ", body).split()


def views_of(profile):
    html = profile.html()
    drawn = page_data(html)["runs"][0]
    views = {
        "text": str(profile),
        "summary": profile.summary(),
        "timelines": [profile.timeline(core) for core in range(profile.cores)],
        "explanation": str(profile.explain()),
        "buffers": profile.buffers,
        "page words": " ".join(page_words(html)),
    }
    for part in ("events", "names", "subjects", "lines", "listing", "roofline", "endUs"):
        views[f"page {part}"] = drawn[part]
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
