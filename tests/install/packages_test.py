"""The .deb and the tarball that CPack makes."""

import re
import tempfile
import unittest
from pathlib import Path

from user import BUILD, UserTest, elf_files, output_of


class Packages(UserTest):
    @classmethod
    def setUpClass(cls):
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        output_of("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder, umask=0o077)
        (cls.deb,) = folder.glob("reprise_*.deb")
        (cls.tarball,) = folder.glob("reprise-*.tar.gz")

    def unpack_deb(self):
        output_of("dpkg-deb", "--extract", self.deb, self.top / "root")
        return self.top / "root/usr"

    def unpack_tarball(self):
        output_of("tar", "xzf", self.tarball, "-C", self.top)
        return self.top / self.tarball.name.removesuffix(".tar.gz")

    def depends(self):
        return output_of("dpkg-deb", "--field", self.deb, "Depends").strip()

    def own_binaries(self, prefix):
        criu = prefix / "libexec/reprise/criu"
        return [path for path in elf_files(prefix) if not path.is_relative_to(criu)]

    def test_the_deb_takes_a_job_through_a_kill(self):
        self.assert_survives_a_kill(self.unpack_deb())

    def test_the_tarball_takes_a_job_through_a_kill(self):
        self.assert_survives_a_kill(self.unpack_tarball())

    def test_the_deb_depends_on_mpirun_and_on_just_the_libraries_that_reprise_links(self):
        linked = set()
        for path in self.own_binaries(self.unpack_deb()):
            linked.update(re.findall(r"NEEDED.*\[(.*)\]", output_of("readelf", "-d", path)))
        owners = output_of("dpkg-query", "--search", *(f"*-linux-gnu/{name}" for name in linked))
        expected = {"openmpi-bin", *re.findall(r"^([^:\s]+):", owners, re.M)}
        self.assertEqual({each.split()[0] for each in self.depends().split(",")}, expected)

    def test_this_system_meets_the_versions_that_the_deb_asks_for(self):
        output_of("dpkg-checkbuilddeps", "-I", "-d", self.depends(), "/dev/null")

    def test_the_tarball_lists_the_same_dependencies(self):
        listed = (self.unpack_tarball() / "share/doc/reprise/DEPENDS").read_text()
        self.assertEqual(listed.strip(), self.depends())

    def test_the_deb_offers_no_library_to_the_system(self):
        output_of("dpkg-deb", "--control", self.deb, self.top / "control")
        self.assertEqual({path.name for path in self.top.glob("control/*")}, {"control", "md5sums"})
        self.assertEqual([path.name for path in self.unpack_deb().glob("lib/*")], ["reprise"])

    def test_both_are_stripped(self):
        for prefix in (self.unpack_deb(), self.unpack_tarball()):
            binaries = self.own_binaries(prefix)
            self.assertIn(prefix / "bin/reprise", binaries)
            for path in binaries:
                self.assertNotRegex(output_of("readelf", "-SW", path), r"\.symtab|\.debug_", path)


if __name__ == "__main__":
    unittest.main()
