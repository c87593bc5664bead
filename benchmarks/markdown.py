"""Tables of results, written into a page of the manual."""

from pathlib import Path


def table(header: list[str], rows: list[list[str]]) -> str:
    """The first column is text, and the others are figures."""
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def markers(section: str) -> tuple[str, str]:
    return f"<!-- {section}:start -->", f"<!-- {section}:end -->"


def write_between_markers(page: Path, section: str, text: str) -> None:
    """Replace what stands between a section's markers, which are added at the end if the page lacks them."""
    start, end = markers(section)
    before, _, rest = (page.read_text() if page.exists() else "").partition(start)
    after = rest.partition(end)[2] or "\n"
    page.write_text(f"{before}{start}\n{text}\n{end}{after}")
