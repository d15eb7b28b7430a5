"""What `reprise --version` says, and how the build learns the commit."""

import re
import shutil
import tempfile
import unittest
from pathlib import Path

from user import BUILD, ROOT, output_of

SCRIPT = "cmake/write_build_info.cmake"
TEMPLATE = "common/base/build_info.cc.in"


class Version(unittest.TestCase):
    def test_it_gives_the_version_the_commit_and_the_formats(self):
        self.assertRegex(
            output_of(BUILD / "bin/reprise", "--version"),
            r"^reprise \d+\.\d+\.\d+\ncommit ([0-9a-f]{12}(-modified)?|unknown)\n"
            r"job directory format \d+\nstore format \d+\npolicy file format \d+\n$",
        )


class Commit(unittest.TestCase):
    def setUp(self):
        self.top = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.output = self.top / "build_info.cc"
        self.checkout = self.copy_sources(self.top / "checkout")
        self.git("init", "--quiet")
        self.git("add", ".")
        self.head = self.commit()

    def copy_sources(self, folder):
        for name in (".gitattributes", SCRIPT, TEMPLATE):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
        # These sources may themselves have come from an archive.
        text = re.sub(r'set\(hash "\w+"', 'set(hash "$Format:%H$"', (folder / SCRIPT).read_text())
        (folder / SCRIPT).write_text(text)
        return folder

    def git(self, *words):
        author = ["-c", "user.name=test", "-c", "user.email=test@test.invalid"]
        return output_of("git", "-C", self.checkout, *author, *words, env={"PATH": "/usr/bin"})

    def commit(self):
        self.git("commit", "--quiet", "--allow-empty", "-m", "A commit")
        return self.git("rev-parse", "HEAD")[:12]

    def found_in(self, tree):
        variables = [f"-DSOURCE_DIR={tree}", "-DVERSION=1", f"-DOUTPUT={self.output}"]
        output_of("cmake", *variables, "-P", tree / SCRIPT)
        return re.search(r'commit\(\) { return "(.*)"', self.output.read_text())[1]

    def test_it_follows_commits_and_changes(self):
        self.assertEqual(self.found_in(self.checkout), self.head)
        later = self.commit()
        self.assertEqual(self.found_in(self.checkout), later)
        (self.checkout / ".gitattributes").unlink()
        self.assertEqual(self.found_in(self.checkout), f"{later}-modified")

    def test_the_same_commit_leaves_nothing_to_compile(self):
        self.found_in(self.checkout)
        before = self.output.stat().st_mtime_ns
        self.found_in(self.checkout)
        self.assertEqual(self.output.stat().st_mtime_ns, before)

    def test_an_archive_knows_its_commit(self):
        self.git("archive", "--prefix=unpacked/", "-o", self.top / "source.tar", "HEAD")
        output_of("tar", "xf", "source.tar", cwd=self.top)
        self.assertEqual(self.found_in(self.top / "unpacked"), self.head)

    def test_a_copy_inside_another_repository_does_not_take_its_commit(self):
        self.assertEqual(self.found_in(self.copy_sources(self.checkout / "vendored")), "unknown")


if __name__ == "__main__":
    unittest.main()
