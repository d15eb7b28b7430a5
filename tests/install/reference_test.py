"""The installed man page and completions, against what `--help` says."""

import functools
import re
import shlex
import unittest

from user import BUILD, UserTest, output_of

# What is typed before the tab key, and the words that the command then gets.
COMPLETED = {
    "doc": "doctor",
    "policy tr": "policy train",
    "policy eval --pl": "policy eval --plot",
    "run -n 4 --unp": "run -n 4 --unprotected",
    "run --device g": "run --device gpu",
    "run --device=g": "run --device=gpu",
    "run --policy yo": "run --policy young-daly",
    "run --policy some-f": "run --policy some-file",
    "run --keep some-f": "run --keep some-f",
    "status --dir some-": "status --dir some-place",
    "analyze some-f": "analyze some-file",
    "run -n 4 -- dpkg-shl": "run -n 4 -- dpkg-shlibdeps",
    "run -- true --unp": "run -- true --unp",
}
# Types the lines of a file at an interactive shell, each once the one before has been answered.
TYPIST = """
import os, pty, signal, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execvp(sys.argv[1], sys.argv[1:])
signal.alarm(200)
for line in open("typed", "rb"):
    seen = b""
    os.write(terminal, line)
    while b"<answered>" not in seen:
        seen += os.read(terminal, 4096)
os.kill(pid, signal.SIGKILL)
"""


@functools.cache
def options_by_verb(verb="reprise"):
    text = output_of(BUILD / "bin/reprise", *verb.split()[1:], "--help")
    names = re.findall(r"^  (-[-,a-z]+)", text, re.M)
    found = {verb: {name for each in names for name in each.split(",")}}
    for inner in re.findall(r"^  (\w+)", text.partition("Subcommands:")[2].split("\n\n")[0], re.M):
        found |= options_by_verb(f"{verb} {inner}")
    return found


class Reference(UserTest):
    def setUp(self):
        super().setUp()
        self.share = self.install() / "share"
        self.verbs = options_by_verb()
        self.assertIn("--trace", self.verbs["reprise policy eval"])
        (self.home / "some-file").touch()
        (self.home / "some-place").mkdir()

    def assert_completes(self, shell, setup):
        """The shell itself answers to the tab key, on a terminal."""
        stand_in = 'reprise() { echo "$*" >>got; echo "<"answered">"; }'
        wanted = dict(COMPLETED)
        for verb, options in self.verbs.items():
            words = verb.split()[1:]
            for option in options:
                if len(option) > 2 and not any(
                    other.startswith(option[:-1]) for other in options - {option}
                ):
                    wanted[" ".join([*words, option[:-1]])] = " ".join([*words, option])
        lines = [f"{setup}; {stand_in}; reprise", *(f"reprise {typed}\t" for typed in wanted)]
        (self.home / "typed").write_text("\n".join(lines) + "\n")
        self.run_as_user("/usr/bin/python3", "-c", TYPIST, *shell)
        got = [line.rstrip("/= ") for line in (self.home / "got").read_text().splitlines()[1:]]
        self.assertEqual(dict(zip(wanted, got, strict=True)), wanted)

    def test_the_man_page_has_every_verb_and_option(self):
        self.environment["MANWIDTH"] = "120"
        shown = self.run_as_user("man", "--warnings", "-M", self.share / "man", "reprise")
        self.assertEqual(shown.stderr, "")
        first, *rest = re.split(r"^   (reprise[ a-z]+)$", shown.stdout, flags=re.M)
        sections = {"reprise": first, **dict(zip(rest[::2], rest[1::2], strict=True))}
        self.assertEqual(self.verbs.keys() - sections.keys(), {"reprise policy"})
        for verb, text in sections.items():
            heads = re.findall(r"^ {7}(?:(-\w), )?(--[-a-z]+)", text, re.M)
            self.assertEqual({name for head in heads for name in head if name}, self.verbs[verb])
        self.assertRegex(shown.stdout, r"(?s)\nEXAMPLES\n.*reprise doctor.*\nEXIT STATUS\n")

    def test_bash_completes(self):
        script = shlex.quote(str(self.share / "bash-completion/completions/reprise"))
        self.assert_completes(["bash", "--norc"], f". {script}")

    def test_bash_completion_finds_the_script_by_itself(self):
        self.environment["XDG_DATA_DIRS"] = str(self.share)
        self.assert_completes(["bash", "--norc"], ". /usr/share/bash-completion/bash_completion")

    def test_zsh_completes(self):
        folder = shlex.quote(str(self.share / "zsh/site-functions"))
        self.assert_completes(["zsh", "-f"], f"fpath+=({folder}); autoload compinit; compinit -u")

    def test_fish_completes(self):
        def offers(lines):
            ask = "source $argv[1]; for line in $argv[2..]; complete -C $line; echo %; end"
            script = self.share / "fish/vendor_completions.d/reprise.fish"
            done = self.run_as_user("fish", "--no-config", "-c", ask, script, *lines)
            self.assertEqual(done.stderr, "")
            parts = done.stdout.split("%\n")[:-1]
            return [{row.split("\t")[0].rstrip("/") for row in part.splitlines()} for part in parts]

        self.assertEqual(offers(f"{verb} -" for verb in self.verbs), list(self.verbs.values()))
        for (typed, result), offered in zip(
            COMPLETED.items(), offers(f"reprise {typed}" for typed in COMPLETED), strict=True
        ):
            self.assertEqual(offered, set() if typed == result else {result.split()[-1]}, typed)

    def test_a_wrong_verb_is_answered_with_all_the_right_ones(self):
        said = self.run_as_user(self.share / "../bin/reprise", "walk", status=125).stderr
        listed = re.split(", | and ", re.search("the verbs are (.*);", said)[1])
        self.assertEqual(set(listed), {verb.split()[1] for verb in self.verbs if " " in verb})


if __name__ == "__main__":
    unittest.main()
