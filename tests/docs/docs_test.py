"""Holds the README and docs/ to the product: their links, paths, commands and quoted messages."""

import functools
import os
import re
import subprocess
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
REPRISE = Path(os.environ.get("REPRISE_BUILD_DIR", ROOT / "build")) / "bin/reprise"
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
PRODUCT = "agent analysis checkpoint cli common coordinator cpu_device interceptor".split()
FOLDERS = [*PRODUCT, ".ci", "bench", "cmake", "deploy", "docs", "examples", "tests"]
FLAG = re.compile(r"(?<![\w-])--?[a-z][a-z-]*")


@functools.cache
def parts_of(page):
    """Its prose, and the lines of its indented and fenced blocks."""
    prose, blocks, fenced, indented, before = [], [], False, False, ""
    for line in page.read_text().splitlines():
        indented = line.startswith("    ") and (indented or not before)
        if line.startswith("```"):
            fenced = not fenced
        else:
            (blocks if fenced or indented else prose).append(line)
        before = line
    return "\n".join(prose), [line.strip() for line in blocks]


def code_in(page):
    prose, blocks = parts_of(page)
    return [*blocks, *(" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose))]


def links_in(page):
    """The file and the anchor of each link that stays in the repository."""
    for target in re.findall(r"\]\(([^)\s]+)\)", parts_of(page)[0]):
        if not re.match(r"[a-z]+:", target):
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", parts_of(page)[0], re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@functools.cache
def help_of(*verb):
    return subprocess.check_output([REPRISE, *verb, "--help"], text=True)


def verbs_of(*verb):
    listing = help_of(*verb).partition("Subcommands:\n")[2].partition("\n\n")[0]
    return re.findall(r"^  (\w+)", listing, re.MULTILINE)


def flags_of(*verb):
    names = re.findall(r"^  (-\S+)", help_of(*verb), re.MULTILINE)
    return {flag for name in names for flag in FLAG.findall(name)}


def commands_in(code):
    """The verb and the flags of each `reprise` command, without the job's own command."""
    for command in re.findall(r"(?:^|[ /])reprise ([a-z-].*)", code):
        words = re.split(r" -- | #| \| | > ", command)[0].split()
        verb = []
        while words and verbs_of(*verb) and re.fullmatch("[a-z]+", words[0]):
            verb.append(words.pop(0))
            if verb[-1] not in verbs_of(*verb[:-1]):
                break
        yield tuple(verb), FLAG.findall(" ".join(words))


def product_text():
    """The source, with its adjacent string literals joined."""
    paths = (path for folder in PRODUCT for path in (ROOT / folder).rglob("*"))
    sources = (path for path in paths if path.suffix in (".cc", ".h"))
    return "\n".join(re.sub(r'"\s+"', "", source.read_text()) for source in sources)


class Manual(unittest.TestCase):
    maxDiff = None

    def expect_all(self, checks):
        """Each check is a page, something that it names, and whether that is so."""
        checks = list(checks)
        self.assertTrue(checks)
        self.assertEqual([f"{page.name}: {what}" for page, what, holds in checks if not holds], [])

    def test_every_link_leads_to_a_file_and_a_heading(self):
        self.expect_all(
            (
                page,
                f"{path.name}#{anchor}",
                path.exists() and (not anchor or anchor in anchors_of(path)),
            )
            for page in PAGES
            for path, anchor in links_in(page)
        )

    def test_the_readme_links_to_every_page(self):
        linked = {path for path, _ in links_in(README)}
        self.expect_all((README, page.name, page in linked) for page in PAGES if page != README)

    def test_every_path_is_in_the_repository(self):
        path_pattern = rf"(?<![\w./-])(?:{'|'.join(map(re.escape, FOLDERS))})/[\w./*-]*"
        self.expect_all(
            (page, path, any(ROOT.glob(path.rstrip("/."))))
            for page in PAGES
            for code in code_in(page)
            for path in re.findall(path_pattern, code)
        )

    def test_every_make_target_is_in_the_makefile(self):
        targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
        self.expect_all(
            (page, f"make {target}", target in targets)
            for page in PAGES
            for code in code_in(page)
            for target in re.findall(r"(?:^|&& |sudo )make ([a-z][\w-]*)", code)
        )

    def test_help_knows_every_verb_and_flag_that_is_shown(self):
        def is_known(verb, flags):
            is_verb = not verb or verb[-1] in verbs_of(*verb[:-1])
            return is_verb and set(flags) <= flags_of(*verb)

        self.expect_all(
            (page, code, is_known(verb, flags))
            for page in PAGES
            for code in code_in(page)
            for verb, flags in commands_in(code)
        )

    def test_every_flag_that_help_knows_is_in_the_manual(self):
        named = {flag for page in PAGES for code in code_in(page) for flag in FLAG.findall(code)}
        verbs = [(verb,) for verb in verbs_of()]
        verbs += [(*verb, inner) for verb in verbs for inner in verbs_of(*verb)]
        self.expect_all(
            (README, f"{' '.join(verb)} {flag}", flag in named)
            for verb in verbs
            for flag in flags_of(*verb) - {"-h"}
        )

    def test_the_product_can_say_every_message_that_troubleshooting_quotes(self):
        page, source = ROOT / "docs/troubleshooting.md", product_text()
        tables = re.findall(r"^\| Message \|.*\n((?:\|.*\n)+)", page.read_text(), re.MULTILINE)
        self.expect_all(
            (page, piece, piece.strip() in source)
            for row in "".join(tables).splitlines()
            for message in re.findall(r"`([^`]+)`", row.split("|")[1])
            for piece in message.split("…")
        )


if __name__ == "__main__":
    unittest.main()
