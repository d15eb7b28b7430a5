"""All that stable/*.txt lists is still there, with its type. Additions pass."""

import re
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

import reader
from support import BUILD, ROOT, reprise
from survey import LISTS, Survey, is_offered, listed

FOR_ONE_RUN = {"fresh", "inject", "no-recovery", "unprotected", "config", "help"}


class Surveyed(unittest.TestCase):
    maxDiff = None

    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.found = Survey(cls.folder).found

    def test_every_listed_item_is_offered(self):
        for name in LISTS:
            with self.subTest(f"stable/{name}.txt"):
                lines = listed(name)
                self.assertTrue(lines)
                self.assertEqual([it for it in lines if not is_offered(it, self.found[name])], [])

    def test_a_process_image_is_as_specified(self):
        store = reader.Store(self.folder / "reprise-job")
        files = store.files(store.manifests().popitem()[1]["ranks"][0])
        self.assertRegex(files["reprise-tree.txt"], rb"\A\d+\n(\d+ pipe:\[\d+\]\n)+\Z")
        self.assertRegex(files["reprise-clocks.txt"], rb"\A(-?\d+\n){7}\Z")
        self.assertRegex(files["reprise-shelf.txt"], rb"\A([ofds] \d+ \d+ /[^\0]+\0)*\Z")
        self.assertTrue(reader.decode("SocketImage", files["reprise-sockets.bin"])["host"])
        self.assertTrue(reader.decode("MpiState", files["mpi.state"])["unfinished"])

    def test_a_trail_is_as_specified(self):
        trails = list(self.folder.glob("reprise-job/files/*/*.trail"))
        self.assertTrue(trails)
        for trail in trails:
            events, *_, stamps = zip(*struct.iter_unpack("<5Q", trail.read_bytes()), strict=True)
            self.assertLessEqual(set(events), set(range(7)))
            self.assertEqual(len(set(stamps)), 1)


class Lists(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_a_removal_or_another_type_is_noticed(self):
        self.assertTrue(is_offered("ls .a integer", {"ls .a integer", "ls .b string"}))
        self.assertTrue(is_offered("ls .a number|null", {"ls .a integer", "ls .a null"}))
        self.assertFalse(is_offered("ls .a integer", {"ls .b integer"}))
        self.assertFalse(is_offered("ls .a integer", {"ls .a number"}))
        self.assertFalse(is_offered("ls .a integer", {"ls .a integer", "ls .a null"}))
        self.assertFalse(is_offered("reprise ls --dir VALUE", {"reprise ls --dir"}))

    def test_a_settings_file_takes_every_option_of_run(self):
        names = set(re.findall(r"^reprise run --(\S+)", "\n".join(listed("flags")), re.M))
        lines = [f"{name} = nowhere\n" for name in names - FOR_ONE_RUN]
        (self.folder / "settings").write_text("".join(lines))
        done = reprise(self.folder, "ls", status=125, REPRISE_CONFIG="settings")
        self.assertIn("nowhere holds no job", done.stderr)

    def test_the_header_and_the_interceptor_have_each_function(self):
        library = BUILD / "lib/reprise/libreprise_interceptor.so"
        exported = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
        source = "#include <reprise.h>\n"
        for declaration in listed("api"):
            result, name, parameters = re.fullmatch(r"(.+) reprise_(\w+)(.+)", declaration).groups()
            source += f"{result} (*const {name}){parameters} = reprise_{name};\n"
            self.assertRegex(exported, rf" T reprise_v1_{name}\b")
        command = ["cc", "-std=c99", "-Werror", f"-I{ROOT}/include", "-xc", "-S", "-o-", "-"]
        code = subprocess.check_output(command, input=source, text=True)
        for name in re.findall(r"= reprise_(\w+);", source):
            self.assertIn(f'"reprise_v1_{name}"', code)


if __name__ == "__main__":
    unittest.main()
