"""Today's build lists, verifies and reads the job directory of each release, in samples/."""

import functools
import json
import shutil
import struct
import tempfile
import unittest
from pathlib import Path

import reader
from support import HERE, flip_bit, report_of, reprise

CHUNK_BYTES = 2**20
LATER_FORMAT = 987
SAMPLES = sorted((HERE / "samples").iterdir())


def words(numbers):
    return b"".join(struct.pack("<I", number % 2**32) for number in numbers)


def advanced(count, seed, times):
    numbers = [(i + 1) * 2654435761 + seed * 40503 for i in range(count)]
    for _ in range(times):
        numbers = [(number * 1664525 + 1013904223) % 2**32 for number in numbers]
    return words(numbers)


@functools.cache
def table():
    return words(i % 251 for i in range(2**18 + 1024))


def memory_of(rank, launches):
    """The allocations of sample.cu after so many launches, by their sizes."""
    advances, derivations = (launches + 1) // 2, launches // 2
    derived = words(i % 251 + derivations for i in range(5000))
    memory = [table(), advanced(1500, 100, advances), advanced(1024, rank, advances), derived]
    return {len(data): data for data in memory}


def like(expected, actual):
    """`actual` without the fields that have been added since `expected` was recorded."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return {key: like(expected[key], actual[key]) for key in expected if key in actual}
    if isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        return list(map(like, expected, actual))
    return actual


def contents_of(job):
    files = {path.relative_to(job): path for path in job.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in files.items() if name.parts[0] != "catalog"}


def device_chunks(manifest):
    ranks = manifest["ranks"]
    return [chunk for rank in ranks for held in rank["allocations"] for chunk in held["chunks"]]


def with_later_format(sealed):
    return reader.seal(LATER_FORMAT, reader.unseal(sealed)[1])


class SampleTests:
    """Each works on a private copy: git keeps no permissions, and the verbs write an index."""

    maxDiff = None

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.job = self.folder / "reprise-job"
        shutil.copytree(self.sample / "job", self.job)
        for path in (self.job, *self.job.rglob("*")):
            path.chmod(0o700 if path.is_dir() else 0o600)
        self.expected = json.loads((self.sample / "expected.json").read_text())
        self.store = reader.Store(self.job)
        self.ids = self.expected["verify"]["checkpoints"]

    def ask(self, *words, status=0):
        return report_of(self.folder, *words, status=status)

    def check_memory(self, store):
        for number, manifest in store.manifests().items():
            self.assertEqual(len(manifest["ranks"]), 2)
            for rank, image in enumerate(manifest["ranks"]):
                memory = memory_of(rank, int(image["launches"]["total"]))
                for held in image["allocations"]:
                    data = memory.pop(int(held["allocation"]["sizeBytes"]))
                    pieces = [data[at:][:CHUNK_BYTES] for at in range(0, len(data), CHUNK_BYTES)]
                    for chunk, piece in zip(held["chunks"], pieces, strict=True):
                        where = f"checkpoint {number}, rank {rank}, {chunk}"
                        self.assertEqual(reader.hash_in(chunk), reader.chunk_hash(piece), where)
                        self.assertTrue(chunk["regenerable"] or store.chunk(chunk) == piece, where)
                self.assertFalse(memory)

    def test_the_verbs_say_what_its_release_said_and_change_nothing(self):
        for verb, expected in self.expected.items():
            self.assertEqual(like(expected, self.ask(verb)), expected, verb)
            self.assertTrue(reprise(self.folder, verb).stdout)
        self.assertEqual(self.ask("report")["warnings"], [])
        self.assertTrue(contents_of(self.job) == contents_of(self.sample / "job"))

    def test_it_says_what_its_newest_checkpoint_needs(self):
        identity = json.loads((self.job / "job.json").read_text())
        (program,) = self.store.manifests()[self.ids[-1]]["ranks"][0]["code"]
        needs = self.ask("ls", "--needs", status=1)
        self.assertEqual(needs["checkpoint"], self.ids[-1])
        self.assertEqual(needs["driver"], identity["driver"])
        self.assertEqual(needs["devices"], identity["device_names"])
        self.assertEqual(needs["reprise"]["version"], self.sample.name)
        files = [(file["path"], file["hash"], file["here"]) for file in needs["files"]]
        self.assertEqual(files, [(identity["program"], program["identity"], "missing")])

    def test_it_has_every_kind_of_chunk_and_of_recovery(self):
        second = self.expected["ls"]["checkpoints"][1]
        for kind in ("stored", "unchanged", "shared", "regenerable"):
            self.assertGreater(second[f"device_{kind}"], 0, kind)
        chunks = device_chunks(self.store.manifests()[self.ids[0]])
        self.assertEqual({chunk["packedBytes"] > 0 for chunk in chunks}, {True, False})
        self.assertNotIn(0, self.expected["status"]["summary"]["recoveries"].values())

    def test_every_device_byte_reads_back(self):
        self.assertEqual(list(self.store.manifests()), self.ids)
        self.check_memory(self.store)

    def test_the_manifests_and_the_event_log_agree_with_the_listing(self):
        events = reader.json_lines(self.job / "events.jsonl")
        committed = {it["checkpoint"]: it for it in events if it["event"] == "committed"}
        manifests = self.store.manifests()
        for row in self.ask("ls")["checkpoints"]:
            event, ranks = committed[row["checkpoint"]], manifests[row["checkpoint"]]["ranks"]
            for kind in ("allocated", "stored", "unchanged", "shared", "regenerable"):
                saved = sum(int(rank["saved"][f"device{kind.title()}"]) for rank in ranks)
                self.assertEqual((row[f"device_{kind}"], event[f"device_{kind}"]), (saved, saved))
            for rank in ranks:
                state = reader.decode("MpiState", self.store.files(rank)["mpi.state"])
                self.assertTrue(state["unfinished"])

    def test_the_journal_holds_the_files_as_they_were_at_each_cut(self):
        output = (self.job / "output/rank-0.stdout").read_bytes()
        # Nothing was written after the last.
        for number, manifest in list(self.store.manifests().items())[:-1]:
            printed = output[: int(manifest["ranks"][0]["output"]["stdoutBytes"])]
            files = [*self.job.glob(f"files/{number}/*.whole")]
            files += self.job.glob(f"files/{number}/*.length")
            entries = {Path(path).name: rest for path, *rest in map(reader.journal_entry, files)}
            last = printed.splitlines(keepends=True)[-1]
            self.assertEqual(entries["all.txt"], ["length", len(printed), b""])
            self.assertEqual(entries["last.txt"], ["file", len(last), last])

    def test_the_report_has_every_span_of_the_profile(self):
        profile = self.job / "output/profile"
        traces = [path.read_bytes() for path in profile.glob("rank-*.trace")]
        blocks = [block for trace in traces for block in reader.trace_blocks(trace)]
        self.assertEqual(self.ask("report")["trace"]["spans"], sum(len(b["spans"]) for b in blocks))
        shapes = reader.decode_sealed("StepShapes", (profile / "steps").read_bytes())
        self.assertEqual([len(rank["positions"]) for rank in shapes["ranks"]], [2, 2])

    def test_collecting_keeps_the_newest_and_the_anchor_whole(self):
        self.assertEqual(self.ask("gc"), self.ask("gc") | {"kept": self.ids, "freed_bytes": 0})
        collected = self.ask("gc", "--keep", 1)
        self.assertEqual(collected["kept"], [self.ids[0], self.ids[-1]])
        self.assertEqual(collected["removed"], self.ids[1:-1])
        self.assertGreater(collected["freed_bytes"], 0)
        self.assertEqual(self.ask("verify")["checkpoints"], collected["kept"])
        self.check_memory(reader.Store(self.job))

    def test_a_flipped_bit_is_found_in_any_file_of_the_store(self):
        for path in sorted(self.job.glob("store/*/*.[mp]a*")):
            for offset in (0, path.stat().st_size // 2, -20):
                flip_bit(path, offset)
                damage = self.ask("verify", status=1)["damage"]
                self.assertEqual([Path(found["file"]).name for found in damage], [path.name])
                flip_bit(path, offset)

    def test_damage_to_an_unchanged_chunk_costs_every_checkpoint(self):
        compressed = next(
            it for it in device_chunks(self.store.manifests()[self.ids[0]]) if it["packedBytes"]
        )
        pack = self.store.pack_of(compressed)
        index = reader.decode_sealed("PackIndex", reader.split_pack(pack.read_bytes())[1])
        (place,) = [it for it in index["chunks"] if it["hash"] == compressed["hash"]]
        flip_bit(pack, int(place["offset"]) + 100)
        (damage,) = self.ask("verify", status=1)["damage"]
        self.assertEqual(damage["checkpoints"], self.ids)
        self.assertRaises(reader.Damaged, self.store.chunk, compressed)

    def test_a_later_job_is_refused_by_its_number_and_left_alone(self):
        identity = self.job / "job.json"
        identity.write_text(json.dumps({"format": LATER_FORMAT}))
        before = contents_of(self.job)
        for verb in ("ls", "verify", "status", "report", "gc"):
            self.assertIn(f"format {LATER_FORMAT}", reprise(self.folder, verb, status=125).stderr)
        self.assertTrue(contents_of(self.job) == before)

    def test_a_later_manifest_is_refused_by_its_number_and_kept(self):
        path = self.store.manifest_files()[self.ids[1]]
        path.write_bytes(with_later_format(path.read_bytes()))
        self.assertIn(f"format {LATER_FORMAT}", self.ask("ls")["checkpoints"][1]["damage"])
        (damage,) = self.ask("verify", status=1)["damage"]
        self.assertIn(f"format {LATER_FORMAT}", damage["problem"])
        before = contents_of(self.job)
        self.ask("gc")
        reprise(self.folder, "gc", "--keep", 1, status=125)
        self.assertTrue(contents_of(self.job) == before)

    def test_a_later_pack_is_refused_by_its_number(self):
        path = max(self.job.glob("store/packs/*.pack"))
        pack = path.read_bytes()
        body, index = reader.split_pack(pack)
        path.write_bytes(body + with_later_format(index) + pack[-8:])
        (damage,) = self.ask("verify", status=1)["damage"]
        self.assertIn(f"format {LATER_FORMAT}", damage["problem"])

    def test_later_events_and_a_torn_line_are_passed_over(self):
        with (self.job / "events.jsonl").open("a") as log:
            log.write('{"event":"of a later release","epoch":99}\n{"event":"star')
        expected = self.expected["status"]
        self.assertEqual(like(expected, self.ask("status")), expected)

    def evaluate(self, policy, status=0):
        (self.folder / "failures.csv").write_text("time\n0\n9\n20\n35\n")
        (self.folder / "our.policy").write_text(json.dumps(policy))
        options = ["--trace", "failures.csv", "--time-unit", "s"]
        options += ["--policy", "our.policy", "--dir", self.job]
        return reprise(self.folder, "policy", "eval", "--json", *options, status=status)

    def test_its_policy_is_evaluated_with_its_jobs_costs(self):
        policy = json.loads((self.sample / "trained.policy").read_text())
        self.assertEqual(reader.policy_checksum(policy), policy["checksum"])
        result = json.loads(self.evaluate(policy).stdout)
        self.assertEqual((result["trace"]["failures"], result["job"]["tiers"]), (4, ["job"]))
        self.assertTrue(result["waste"]["clairvoyant"] < result["waste"]["learned"] < 1)

    def test_a_later_or_a_changed_policy_is_refused(self):
        policy = json.loads((self.sample / "trained.policy").read_text())
        later = self.evaluate(policy | {"reprise_policy": LATER_FORMAT}, status=125)
        self.assertIn(f"format {LATER_FORMAT}", later.stderr)
        policy["last_biases"][0] += 1
        self.assertIn("checksum", self.evaluate(policy, status=125).stderr)


def load_tests(loader, tests, _pattern):
    assert SAMPLES
    for sample in SAMPLES:
        case = type(f"Sample {sample.name}", (SampleTests, unittest.TestCase), {"sample": sample})
        tests.addTests(loader.loadTestsFromTestCase(case))
    return tests


if __name__ == "__main__":
    unittest.main()
