"""Checks that the documentation's links, source paths and quoted messages exist."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parent.parent
PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/**/*.md")])
TROUBLESHOOTING_PAGE = REPOSITORY / "docs/troubleshooting.md"
PLACEHOLDER = "…"
"""Placeholder for an interpolated value in a quoted message."""


def read_without_code_blocks(page: Path) -> str:
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def list_anchors(page: Path) -> set[str]:
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"^#+ (.+)", read_without_code_blocks(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def list_relative_links(page: Path) -> list[tuple[Path, str]]:
    """Return the target path and the anchor, which may be empty, of each relative link."""
    urls = re.findall(r"\]\(([^)\s]+)\)", read_without_code_blocks(page))
    targets = [url.partition("#") for url in urls if "://" not in url]
    return [((page.parent / (path or page.name)).resolve(), anchor) for path, _, anchor in targets]


def iterate_quoted_messages() -> Iterator[str]:
    """Yield the code spans in the first column of each table whose first heading is `Message`."""
    tables = re.findall(
        r"^\| Message \|.*\n((?:\|.*\n)+)", TROUBLESHOOTING_PAGE.read_text(), flags=re.MULTILINE
    )
    for row in "".join(tables).splitlines():
        for _, message in re.findall(r"(`+)(.+?)\1", row.split("|")[1]):
            yield message.strip()


def iterate_literals(module_path: Path) -> Iterator[str]:
    """Yield the literals of a module as text, including f-string parts but not docstrings."""
    nodes = list(ast.walk(ast.parse(module_path.read_text())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.Constant) and node not in docstrings:
            yield str(node.value)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY)))
def test_relative_links_resolve_to_existing_files_and_headings(page):
    broken_links = [
        f"{target}#{anchor}"
        for target, anchor in list_relative_links(page)
        if not target.exists() or (anchor and anchor not in list_anchors(target))
    ]
    assert broken_links == []


def test_every_page_is_linked_from_readme_or_algorithm_index():
    index_pages = [REPOSITORY / "README.md", REPOSITORY / "docs/algorithms/README.md"]
    linked_pages = {target for page in index_pages for target, _ in list_relative_links(page)}
    assert [page for page in PAGES if page.resolve() not in {*linked_pages, *index_pages}] == []


@pytest.mark.parametrize("page_name", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_source_paths_in_developer_pages_exist(page_name):
    paths = re.findall(r"`((?:\w+/)+(?:\w+\.py)?)`", (REPOSITORY / page_name).read_text())
    assert paths
    roots = [REPOSITORY, REPOSITORY / "ddpg_ros"]
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []


def test_troubleshooting_messages_exist_in_source():
    module_sources = [
        "\0".join(iterate_literals(path)) for path in REPOSITORY.glob("ddpg_ros/**/*.py")
    ]
    messages = list(iterate_quoted_messages())
    assert messages

    def is_in_one_module(message: str) -> bool:
        fragments = [fragment.strip() for fragment in message.split(PLACEHOLDER)]
        return any(all(fragment in source for fragment in fragments) for source in module_sources)

    assert [message for message in messages if not is_in_one_module(message)] == []
