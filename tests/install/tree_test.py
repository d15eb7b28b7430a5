"""The tree that `cmake --install` makes."""

import re
import unittest

from user import BUILD, ROOT, UserTest, elf_files, output_of


class InstalledTree(UserTest):
    def test_the_user_is_not_root_and_cannot_see_the_checkout(self):
        self.assertNotEqual(self.run_as_user("id", "-u").stdout, "0\n")
        self.run_as_user("test", "-e", ROOT / "README.md", status=1)
        self.run_as_user("test", "-e", BUILD / "bin/reprise", status=1)

    def test_it_takes_a_job_through_a_kill_after_a_move_to_a_path_with_a_space(self):
        self.assert_survives_a_kill(self.install())

    def test_it_leads_nowhere_outside_itself_but_to_the_system(self):
        prefix = self.install()
        for path in prefix.rglob("*"):
            self.assertTrue(path.resolve().is_relative_to(prefix), path)
        for path in elf_files(prefix):
            for search in re.findall(r"R(?:UN)?PATH.*\[(.*)\]", output_of("readelf", "-d", path)):
                for folder in search.split(":"):
                    self.assertTrue(folder.startswith("/"), path)
                    self.assertFalse(folder.startswith((str(ROOT), str(BUILD))), path)

    def test_it_has_the_policy_and_the_licences_and_no_disassembler(self):
        prefix = self.install()
        for installed, source in [
            ("share/reprise/learned.policy", "coordinator/policy/shipped.policy"),
            ("share/doc/reprise/LICENSE", "LICENSE"),
            ("share/doc/reprise/docs/install.md", "docs/install.md"),
        ]:
            self.assertEqual((prefix / installed).read_bytes(), (ROOT / source).read_bytes())
        self.assertEqual(list(prefix.rglob("*nvdisasm*")), [])

    def test_the_private_criu_names_its_sources_and_their_licences(self):
        criu = self.install() / "libexec/reprise/criu"
        if not criu.exists() and not (ROOT / ".deps/criu").exists():
            self.skipTest("set-up found that the system's CRIU works, and fetched none")
        packages = re.findall(r"^([a-z]\S+)=\d\S* \S+=\d\S*$", (criu / "SOURCES").read_text(), re.M)
        self.assertLessEqual({"criu", "libc6"}, set(packages))
        for package in packages:
            self.assertTrue((criu / "usr/share/doc" / package / "copyright").is_file(), package)
        self.assertTrue((criu / "usr/share/common-licenses/GPL-2").is_file())

    def test_fetch_criu_replaces_no_folder_of_the_users(self):
        fetch = self.install() / "libexec/reprise/fetch-criu"
        (self.home / "thesis").write_text("precious")
        self.assertIn("name a new folder", self.run_as_user(fetch, ".", status=1).stderr)
        self.assertEqual((self.home / "thesis").read_text(), "precious")


if __name__ == "__main__":
    unittest.main()
