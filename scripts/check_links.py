"""Fail on a link of the built site that leads to no page, file or heading: python scripts/check_links.py SITE"""

import sys
from functools import cache
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit


class Page(HTMLParser):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.links: list[str] = []
        self.anchors = {"", "top"}
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag: str, attributes: list[tuple[str, str | None]]) -> None:
        self.links += [value for name, value in attributes if name in ("href", "src") and value]
        self.anchors |= {value for name, value in attributes if name == "id" and value}


page_at = cache(Page)


def broken_links(site: Path) -> list[str]:
    broken = []
    for path in sorted(site.rglob("*.html")):
        for link in page_at(path).links:
            if (parts := urlsplit(link)).scheme or parts.netloc:
                continue
            target = ((site if parts.path.startswith("/") else path.parent) / unquote(parts.path).lstrip("/")).resolve()
            target = path if not parts.path else target / "index.html" if target.is_dir() else target
            found = target.is_file() and target.is_relative_to(site) and target.suffix not in (".md", ".ipynb")
            if not found or (target.suffix == ".html" and unquote(parts.fragment) not in page_at(target).anchors):
                broken.append(f"{path.relative_to(site)}: {link}")
    return broken


if __name__ == "__main__":
    site = Path(sys.argv[1]).resolve()
    if problems := broken_links(site) if (site / "index.html").exists() else [f"{site} has no index.html"]:
        sys.exit("\n".join(["Broken links:", *problems]))
    print(f"No broken link in {len(list(site.rglob('*.html')))} pages.")
