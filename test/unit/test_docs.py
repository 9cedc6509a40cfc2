"""The documentation's links and code examples."""

import re
from collections import Counter
from pathlib import Path

import pytest

from jointloop.bridge.preflight import make_loop_config
from jointloop.model.robot import load_robot

from support.helpers import ROOT, make_wave_policy

DOCS_PAGES = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *DOCS_PAGES]
FENCED_CODE = re.compile(r"^ *```.*?^ *```", re.DOTALL | re.MULTILINE)
INLINE_CODE = re.compile(r"`[^`]*`")
RELATIVE_LINK = re.compile(r"\]\((?![a-z]+:)([^)#\s]*)#?([^)\s]*)\)")
DOCS_REFERENCE = re.compile(r"\b(docs/[\w/-]+\.md)(?:#([\w-]+))?")


def read_code_block(page_name, language):
    """Return the first fenced code block in `language` of a page under docs/."""
    return re.search(f"```{language}\n(.*?)```", (ROOT / "docs" / page_name).read_text(), re.DOTALL)[1]


def find_links(page):
    """Return the target path and the anchor of each relative link or image of `page`, outside its code."""
    text = INLINE_CODE.sub("", FENCED_CODE.sub("", page.read_text()))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in RELATIVE_LINK.findall(text)]


def find_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`. It numbers repeated ones from 1."""
    headings = re.findall(r"^#+ (.*)", FENCED_CODE.sub("", page.read_text()), re.MULTILINE)
    titles = [re.sub(r"\]\([^)]*\)", "", heading) for heading in headings]  # a link contributes only its text
    counts = Counter(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)
    return {*counts, *(f"{anchor}-{index}" for anchor, count in counts.items() for index in range(1, count))}


def find_broken_links(links):
    """Return those of `links` whose file or anchor does not exist."""
    return [
        f"{path}#{anchor}"
        for path, anchor in links
        if not path.exists() or (anchor and anchor not in find_anchors(path))
    ]


def test_python_example_runs():
    variables = {}
    exec(read_code_block("python.md", "python"), variables)
    assert variables["reward"].shape == (64,)


def test_topics_example_is_accepted():
    Path("topics.yaml").write_text(read_code_block("topics.md", "yaml"))
    policy = make_wave_policy(load_robot("fr3").changed(name="my_arm", kp=80, kd=4), 0.1, 1)
    assert make_loop_config(policy, "topics", "topics.yaml")[1] == ("joint_pos", "joint_vel")


def test_link_check_detects_missing_files_and_anchors(tmp_path):
    (tmp_path / "reference").mkdir()
    (tmp_path / "index.md").write_text("# The `fit` file\n\n```sh\n# comment\n```\n")
    page = tmp_path / "reference/page.md"
    page.write_text(
        "# Keys\n# Keys\n[a](../index.md#the-fit-file) [b](#keys-1) [c](https://example.invalid) `f[0](x)`\n"
        "[d](index.md) [e](../index.md#comment) [f](#keys-2)\n"
    )
    expected = [f"{tmp_path}/reference/index.md#", f"{tmp_path}/index.md#comment", f"{page}#keys-2"]
    assert find_broken_links(find_links(page)) == expected


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_anchors_exist(page):
    assert find_broken_links(find_links(page)) == []


def test_every_page_is_reachable_from_the_readme():
    reached_pages = set()
    pending_pages = [ROOT / "README.md"]
    while pending_pages:
        page = pending_pages.pop()
        if page in PAGES and page not in reached_pages:
            reached_pages.add(page)
            pending_pages += [path for path, _ in find_links(page)]
    assert [page for page in DOCS_PAGES if page not in reached_pages] == []


def test_pages_that_the_code_mentions_exist():
    patterns = ("src/**/*.py", "config/**/*.yaml", "launch/*.py", "examples/**/*.py")
    broken_links_by_file = {}
    for path in (path for pattern in patterns for path in ROOT.glob(pattern)):
        links = [(ROOT / name, anchor) for name, anchor in DOCS_REFERENCE.findall(path.read_text())]
        if broken_links := find_broken_links(links):
            broken_links_by_file[str(path.relative_to(ROOT))] = broken_links
    assert broken_links_by_file == {}
