"""An ordinary user clones the last commit, and runs the README's first command.

The clone borrows the tools that set-up has fetched, so that nothing is downloaded. CCACHE_
variables are passed on, and can name a cache that the user may write.
"""

import os
import unittest

from user import BUILD, ROOT, UserTest, output_of


class Clone(UserTest):
    hidden = (BUILD,)

    def lend_tools(self, deps):
        # The demo lints nothing, and the linters' Python may be one that the user cannot run.
        self.run_as_user("python3", "-m", "venv", "--without-pip", f"{deps}/venv")
        self.run_as_user("cp", ROOT / ".deps/venv/installed", f"{deps}/venv")
        for tool in (ROOT / ".deps/criu", ROOT / ".deps/cuda"):
            if tool.exists():
                self.run_as_user("ln", "-s", tool, deps)

    def test_make_demo_takes_a_job_through_faults(self):
        origin = self.top / "reprise.git"
        output_of("git", "clone", "--quiet", "--bare", "--no-hardlinks", ROOT, origin)
        self.give(origin)
        self.run_as_user("git", "clone", origin.as_uri(), "reprise")
        self.lend_tools("reprise/.deps")
        self.environment |= {k: v for k, v in os.environ.items() if k.startswith("CCACHE_")}
        self.environment["CCACHE_BASEDIR"] = str(self.home)

        demo = self.run_as_user("make", "-C", "reprise", "demo")

        self.assertRegex(demo.stderr, r"SIGKILL .*rollback to checkpoint \d")
        self.assertIn("the same, bit for bit", demo.stdout)
        head = output_of("git", "-C", ROOT, "rev-parse", "HEAD")[:12]
        version = self.run_as_user("reprise/build/bin/reprise", "--version").stdout
        self.assertIn(f"commit {head}\n", version)


if __name__ == "__main__":
    unittest.main()
