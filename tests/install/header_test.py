"""A C program finds the installed header."""

import shlex
import unittest

from user import UserTest

PROGRAM = """
#include <reprise.h>
int main(void) {
  reprise_mark_step();
  return 7 + reprise_report_bad_result("none");
}
"""
PROJECT = """
cmake_minimum_required(VERSION 3.16)
project(Application C)
find_package(Reprise ${WANTED} REQUIRED)
add_executable(application main.c)
target_link_libraries(application PRIVATE Reprise::api)
"""


class Header(UserTest):
    def setUp(self):
        super().setUp()
        self.prefix = self.install()
        self.version = self.run_as_user(self.prefix / "bin/reprise", "--version").stdout.split()[1]
        (self.home / "main.c").write_text(PROGRAM)
        (self.home / "CMakeLists.txt").write_text(PROJECT)

    def configure(self, version, status=0):
        options = [f"-DCMAKE_PREFIX_PATH={self.prefix}", f"-DWANTED={version}"]
        return self.run_as_user("cmake", "-B", "build", *options, status=status)

    def test_find_package_gives_it_unless_a_later_version_is_wanted(self):
        self.assertIn(f"version: {self.version}", self.configure("99", status=1).stderr)
        self.configure(self.version)
        self.run_as_user("cmake", "--build", "build")
        self.run_as_user("build/application", status=7)

    def test_pkg_config_gives_it(self):
        self.environment["PKG_CONFIG_PATH"] = str(self.prefix / "share/pkgconfig")
        flags = self.run_as_user("pkg-config", "--cflags", "--libs", f"reprise = {self.version}")
        self.run_as_user("cc", "-std=c99", "-Wall", "-Werror", "main.c", *shlex.split(flags.stdout))
        self.run_as_user("./a.out", status=7)


if __name__ == "__main__":
    unittest.main()
