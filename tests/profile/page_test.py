"""Opens the page of `reprise report --html` in a browser."""

import unittest
from contextlib import closing

from browser import Browser
from support import HOSTILE, Case

CANVAS = "document.getElementById('timeline')"
PIXELS = f"{CANVAS}.getContext('2d').getImageData(150, 22, 900, 200).data.buffer"
COLOURS = f"new Set(new Uint32Array({PIXELS})).size"


class Page(Case):
    def open(self, directory="reprise-job"):
        page = self.folder / "page.html"
        self.reprise("report", "--dir", directory, "--html", page)
        self.browser = self.enterContext(closing(Browser(self.folder / "browser")))
        self.browser.open(page)
        self.assertEqual(self.browser.seen("Runtime.exceptionThrown"), [])
        self.assertEqual(self.browser.seen("Log.entryAdded"), [])
        requests = self.browser.seen("Network.requestWillBeSent")
        self.assertEqual([request["request"]["url"] for request in requests], [page.as_uri()])
        self.assertNotRegex(self.browser.value("document.body.innerText"), "NaN|undefined|null")

    def column(self, table, index):
        cells = f"document.querySelectorAll('#{table} td:nth-child({index})')"
        return self.browser.value(f"[...{cells}].map((cell) => cell.textContent)")

    def count(self, selector):
        return self.browser.value(f"document.querySelectorAll('{selector}').length")

    def click(self, text):
        buttons = "[...document.querySelectorAll('button')]"
        self.browser.value(f"{buttons}.find((it) => it.textContent === '{text}').click()")

    def test_it_draws_sorts_and_keeps_names_as_text(self):
        options = ("-n", 2, "--every", "41launches", "--verdicts", "verdicts.jsonl")
        report = self.planted("kernels", 100, HOSTILE, options=options)
        self.open()
        self.assertIn(HOSTILE, self.column("ranges", 1))
        self.assertEqual(
            (self.browser.value("document.title"), self.count("img")), ("Reprise report", 0)
        )
        self.assertEqual(self.count("#roofline circle"), 2)
        self.assertEqual(self.count("#step-bytes polyline, #step-times polyline"), 5)
        self.assertEqual(len(self.column("checkpoints", 1)), len(report["checkpoints"]))

        self.click("Footprint")
        self.assertEqual(self.column("kernels", 8), ["6 MiB", "2 KiB"])
        self.click("Footprint")
        self.assertEqual(self.column("kernels", 8), ["2 KiB", "6 MiB"])

        self.assertGreater(self.browser.value(COLOURS), 5)
        steps = self.browser.value(f"{CANVAS}.toDataURL()")
        self.click("Whole job")
        self.assertNotEqual(self.browser.value(f"{CANVAS}.toDataURL()"), steps)
        box = self.browser.value(f"{CANVAS}.getBoundingClientRect().toJSON()")
        self.browser.call(
            "Input.dispatchMouseEvent", type="mouseMoved", x=box["x"] + 155, y=box["y"] + 48
        )
        self.assertRegex(
            self.browser.value("document.getElementById('pointed').textContent"), "useful$"
        )

    def test_a_profile_of_a_program_without_a_device_has_a_page(self):
        self.reprise("profile", "--", "true")
        self.open("reprise-profile")
        self.assertEqual(self.column("runs", 1), ["off", "job", "ranges", "calls", "kernels"])


if __name__ == "__main__":
    unittest.main()
