#!/usr/bin/env python3
"""Finds the interfaces that this build offers, as lines like those of stable/*.txt.

As a program, it prints the lines that those lists do not have yet.
"""

import json
import re
import subprocess
import tempfile
import time
from pathlib import Path

import reader
from support import BUILD, HERE, REPRISE, SAMPLE, flip_bit, report_of, reprise

LISTS = ["flags", "variables", "json", "metrics", "statuses"]
# Strings whose values are a part of the interface, and objects whose keys are not.
CHOICES = {"event": {".event", ".rung", ".outcome"}, "status": {".state"}, "verdict": {".verdict"}}
MAPS = {".kinds", ".rungs", ".kinds.*.rungs", ".verification.corruptions"}
# What is a document of its own is listed once, under that one's name.
NESTED = {
    ("status", ".summary"): "summary",
    ("status", ".last_end"): "event",
    ("status", ".recent_events[]"): "event",
    ("status", ".last_decision"): "decision",
    ("report", ".last_decision"): "decision",
}
TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer"}
KINDS = {*TYPES.values(), "number", "null"}


def listed(name):
    lines = (HERE / f"stable/{name}.txt").read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def is_offered(line, found):
    """A JSON field may be listed with several types, and must be found with no other."""
    field, _, kinds = line.rpartition(" ")
    allowed = set(kinds.split("|"))
    if not allowed <= KINDS:
        return line in found
    seen = {kind for kind in KINDS if f"{field} {kind}" in found}
    return bool(seen) and seen <= allowed | ({"integer"} if "number" in allowed else set())


def unlisted(name, found):
    """A field that was found with several types becomes one line."""
    kinds = {}
    for line in sorted(found):
        field, _, kind = line.rpartition(" ")
        if kind in KINDS:
            kinds.setdefault(field, []).append(kind)
        else:
            kinds[line] = []
    known = {re.sub(rf"( ({'|'.join(KINDS)})[a-z|]*)$", "", line) for line in listed(name)}
    return [f"{item} {'|'.join(kinds[item])}".rstrip() for item in kinds if item not in known]


def flags_of(*verb):
    text = reprise(HERE, *verb, "--help").stdout
    name = " ".join(("reprise", *verb))
    yield name
    options, _, verbs = text.partition("Options:\n")[2].partition("Subcommands:\n")
    for names, value in re.findall(r"^  (-[^\s]+)(?: ([^\s=]+))?", options.split("\n\n")[0], re.M):
        for flag in names.split(","):
            yield f"{name} {flag}" + ("" if not value else " [VALUE]" if "[" in value else " VALUE")
            for choice in value.split("|") if "|" in value else []:
                if re.fullmatch("[a-z-]+", choice):
                    yield f"{name} {flag} {choice}"
    for inner in re.findall(r"^  ([a-z]\S*)", verbs.split("\n\n")[0], re.M):
        yield from flags_of(*verb, inner)


def fields_of(document, value, path=""):
    kind = "null" if value is None else TYPES.get(type(value), "number")
    if path:
        yield f"{document} {path} {kind}"
    if path in CHOICES.get(document, ()):
        yield f"{document} {path} {json.dumps(value)}"
    if (document, path) in NESTED:
        yield from fields_of(NESTED[document, path], value)
    elif kind == "array":
        for item in value:
            yield from fields_of(document, item, f"{path}[]")
    elif kind == "object":
        for key, item in value.items():
            yield from fields_of(document, item, f"{path}.{'*' if path in MAPS else key}")


def metrics_of(text):
    kinds = dict(re.findall(r"^# TYPE (\S+) (\S+)$", text, re.M))
    for name, labels in re.findall(r"^(\w+)\{(.*)\} ", text, re.M):
        labels = re.sub(r'dir="[^"]*"', "dir", labels)
        yield f"{name}{{{labels}}} {kinds[name]}"


class Survey:
    """Runs every verb in `folder`, so that each shows as much as it can."""

    def __init__(self, folder):
        self.folder = folder
        self.found = {name: set() for name in LISTS}
        self.found["flags"].update(flags_of())
        for line in reprise(folder, "--version").stdout.splitlines():
            self.found["flags"].add(f"reprise --version prints: {line.rpartition(' ')[0]} VALUE")
        self.run_through_faults()
        self.ask_running_job()
        self.ask_finished_job()
        self.ask_needs()
        self.ask_damaged_job()
        self.profile()
        self.chaos()
        self.analyze()
        self.policy()
        self.doctor()
        self.end_jobs()

    def note(self, document, value):
        self.found["json"].update(fields_of(document, value))

    def note_lines(self, document, path):
        for line in reader.json_lines(path):
            self.note(document, line)

    def ask(self, *words, document=None):
        answer = report_of(self.folder, *words)
        self.note(document or words[0], answer)
        return answer

    def end(self, case, *words, **variables):
        known = {line.partition(" ")[2]: int(line.split()[0]) for line in listed("statuses")}
        done = reprise(self.folder, *words, status=known.get(case), **variables)
        self.found["statuses"].add(f"{done.returncode} {case}")
        return done

    def note_variables(self, whose, text, pattern):
        names = re.findall(f"^({pattern})=", text, re.M)
        self.found["variables"].update(f"{whose} {name}" for name in names)

    def note_heeded(self, name, is_heeded):
        if is_heeded:
            self.found["variables"].add(f"reprise {name}")

    def run_words(self, *options):
        options += ("--keep", "99", "--verdicts", "verdicts.jsonl", "--summary", "summary.json")
        return ["run", "-n", "2", "--device", "cpu", *options, "--", str(SAMPLE), "40"]

    def run_through_faults(self):
        (self.folder / "settings").write_text("on-event = cat >>hook.jsonl; env >hook.env\n")
        faults = ["coordinator:launch=1", "disk-full:launch=9", "kernel:launch=19"]
        faults += ["corrupt:launch=28,verified=yes", "kill:rank=1,launch=45", "preempt:launch=62"]
        words = self.run_words(
            *("--every", "8launches", "--verify-launches", "1"),
            *(word for fault in faults for word in ("--inject", fault)),
        )
        variables = {"REPRISE_CONFIG": "settings", "REPRISE_METRICS": "job.prom"}
        self.end("run: the job was stopped", *words, **variables)
        told = reader.json_lines(self.folder / "hook.jsonl")
        self.note_heeded("REPRISE_CONFIG", any(event["event"] == "committed" for event in told))
        self.note_heeded("REPRISE_METRICS", (self.folder / "job.prom").exists())
        self.note_variables("hook", (self.folder / "hook.env").read_text(), "REPRISE_(?:EVENT|DIR)")
        self.note("summary", json.loads((self.folder / "summary.json").read_text()))
        self.ask("status")

    def await_text(self, job, name, text):
        path = self.folder / "reprise-job/output" / name
        while job.poll() is None and not (path.exists() and text in path.read_text()):
            time.sleep(0.05)

    def ask_running_job(self):
        hold = self.folder / "hold.36"
        hold.touch()
        options = ["--config", "settings", "--check-footprints", "1", "--max-loss", "2s"]
        command = [REPRISE, *self.run_words(*options)]
        with subprocess.Popen(
            command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
        ) as job:
            try:
                self.await_text(job, "rank-0.stdout", "step 35")
                self.await_text(job, "profile/decisions.jsonl", '"checkpoint":')
                self.ask("checkpoint")
                self.ask("status")
            finally:
                hold.unlink()
        self.found["statuses"].add(f"{job.returncode} run: the job completed")

    def ask_finished_job(self):
        job = self.folder / "reprise-job"
        self.note_lines("event", job / "events.jsonl")
        self.note_lines("event", self.folder / "hook.jsonl")
        self.note_lines("verdict", self.folder / "verdicts.jsonl")
        for line in reader.json_lines(job / "output/profile/decisions.jsonl"):
            self.note("decision", {key: line[key] for key in line.keys() - {"situation"}})
        for path in (job / "job.json", job / "reprise-runtime/runtime.json"):
            self.note(path.name, json.loads(path.read_text()))
        for verb in ("status", "ls", "verify", "report"):
            self.ask(verb)
        self.ask("gc", "--keep", 1)
        printed = metrics_of(reprise(self.folder, "status", "--prometheus").stdout)
        kept = metrics_of((self.folder / "job.prom").read_text())
        self.found["metrics"].update(set(printed) & set(kept))
        self.end("verify: all is intact", "verify")
        self.note_heeded(
            "REPRISE_DIR", reprise(job, "ls", status=None, REPRISE_DIR=".").returncode == 0
        )

    def ask_needs(self):
        needs = self.end("ls --needs: all files are the same", "ls", "--needs", "--json")
        self.note("ls-needs", json.loads(needs.stdout))

    def ask_damaged_job(self):
        oldest = min(reader.Store(self.folder / "reprise-job").manifest_files().values())
        flip_bit(oldest, 40)
        self.note("verify", json.loads(self.end("verify: damage", "verify", "--json").stdout))
        self.ask("ls")
        flip_bit(oldest, 40)

    def profile(self):
        words = ["profile", "--json", "--device", "cpu", "-n", 2, "--", SAMPLE, 40]
        self.note("report", json.loads(self.end("profile: the job completed", *words).stdout))
        self.note_lines("event", self.folder / "reprise-profile/runs/checkpoints/events.jsonl")

    def chaos(self):
        chaos = ["chaos", "--json", "--device", "cpu", "--no-shrink"]
        check = ["--check", f"env >{self.folder}/check.env"]
        for case, options in (
            ("chaos: passed", ["--inject", "kernel:launch=3", *check]),
            ("chaos: not passed", ["--inject", "kill:launch=5", "--unprotected"]),
        ):
            done = self.end(case, *chaos, *options, "--", SAMPLE, 4)
            self.note("chaos", json.loads(done.stdout))
        self.note_variables("check", (self.folder / "check.env").read_text(), r"REPRISE_CHAOS_\w+")

    def analyze(self):
        self.ask("analyze", SAMPLE, "--sample", 1, "--time")
        self.ask("analyze", BUILD / "tests/explain/explain_kernels.ptx")
        words = ["analyze", SAMPLE, "--analysis", "sass"]
        done = reprise(self.folder, *words, status=None, REPRISE_NVDISASM="./no-disassembler")
        self.note_heeded("REPRISE_NVDISASM", "./no-disassembler" in done.stderr)

    def policy(self):
        (self.folder / "failures.csv").write_text("time\n0\n900\n2000\n3500\n")
        self.ask(
            "policy", "eval", "--trace", "failures.csv", "--time-unit", "s", document="policy-eval"
        )
        self.ask("policy", "train", "--rounds", 1, "--out", "new.policy", document="policy-train")

    def doctor(self):
        doctor = ["doctor", "--json", "--device", "cpu"]
        self.note(
            "doctor", json.loads(self.end("doctor: jobs can be checkpointed", *doctor).stdout)
        )
        done = self.end("doctor: they cannot", *doctor, REPRISE_CRIU="./no-criu")
        self.note_heeded("REPRISE_CRIU", "./no-criu" in done.stdout)

    def end_jobs(self):
        run = ["run", "--device", "cpu", "--fresh", "--dir", "ending", "-n", 1, "--", "sh", "-c"]
        done = self.end("run: the job ended with 7", *run, "env; exit 7")
        self.note_variables("rank", done.stdout, r"(?:LOCAL_)?(?:RANK|WORLD_SIZE)|MASTER_\w+")
        self.end("run: the job was ended by signal 11", *run, "kill -SEGV $$")
        self.end("run: bad input", "run", "--every", "soon", "--", "true")
        self.end("any verb: bad input", "ls", "--dir", "nowhere")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name, lines in Survey(Path(scratch)).found.items():
            print(f"# {name}.txt", *unlisted(name, lines), sep="\n")
