"""Tests of the Python module, which test_python.c runs in a scratch folder."""
import errno
import json
import mmap
import os
import pathlib
import subprocess
import sys
import threading
import time
import unittest

import tallyho


def regions_in(text):
    return {region["name"]: region for region in json.loads(text)["regions"]}


def regions():
    return regions_in(tallyho.report("json"))


def touch_pages(count):
    with mmap.mmap(-1, count * mmap.PAGESIZE) as memory:
        memory.madvise(mmap.MADV_NOHUGEPAGE)
        for page in range(count):
            memory[page * mmap.PAGESIZE] = 1


def on_a_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()


class Regions(unittest.TestCase):
    def test_nest_and_take_work(self):
        with tallyho.region("outer"):
            for _ in range(3):
                with tallyho.region("größe"):
                    tallyho.work(flops=2 / 3 * 9, bytes=2**40)
                    time.sleep(0.002)
        inner = regions()["größe"]
        self.assertEqual((inner["calls"], inner["parent"]), (3, "outer"))
        self.assertEqual(inner["counts"]["flops"]["value"], 18)
        self.assertEqual(inner["counts"]["bytes"]["value"], 3 * 2**40)
        self.assertGreaterEqual(inner["counts"]["wall-time"]["value"], 5.9e6)

    def test_a_decorated_function_is_itself_on_any_thread(self):
        @tallyho.region("count down")
        def count_down(n, *, to=0):
            return 1 / n if n == to else count_down(n - 1, to=to)

        self.assertEqual((count_down(4, to=2), count_down.__name__), (0.5, "count_down"))
        self.assertRaises(ZeroDivisionError, count_down, 1)
        on_a_thread(lambda: count_down(1, to=1))
        self.assertEqual(regions()["count down"]["calls"], 6)
        self.assertNotIn("open", regions()["count down"])

    def test_a_generator_is_refused(self):
        self.assertRaises(TypeError, tallyho.region("lazy"), lambda: (yield))

    def test_an_end_out_of_turn_is_a_warning(self):
        tallyho.region("never begun").end()
        self.assertIn("never begun", " ".join(json.loads(tallyho.report("json"))["warnings"]))

    def test_save_and_clear(self):
        with tallyho.region("saved"):
            pass
        tallyho.save(pathlib.Path("saved.json"))
        self.assertEqual(regions_in(pathlib.Path("saved.json").read_text())["saved"]["calls"], 1)
        tallyho.clear()
        self.assertNotIn("saved", tallyho.report())

    def test_mistakes_raise(self):
        self.assertRaises(ValueError, tallyho.region, "a\0b")
        self.assertRaises(TypeError, tallyho.region, touch_pages)
        self.assertRaises(OverflowError, tallyho.work, -1)
        self.assertRaises(ValueError, tallyho.work, float("nan"))
        self.assertRaises(ValueError, tallyho.work, 1, precision="half")
        self.assertRaisesRegex(tallyho.Error, "outside any region", tallyho.work, 1)
        self.assertRaisesRegex(tallyho.Error, "no/such", tallyho.save, "no/such/file")
        self.assertRaises(ValueError, tallyho.report, "xml")

    def test_stat_gets_the_regions_of_forked_children_too(self):
        script = ("import os, tallyho\npid = os.fork()\nwith tallyho.region('each'): pass\n"
                  "os.wait() if pid else os._exit(0)")
        subprocess.run(["tallyho", "stat", "-o", "r.json", sys.executable, "-c", script],
                       check=True, capture_output=True)
        self.assertEqual(regions_in(pathlib.Path("r.json").read_text())["each"]["calls"], 2)


class Sets(unittest.TestCase):
    def test_a_block_is_counted_and_can_be_read_afterwards(self):
        counters = tallyho.Counters("faults,cpu-time")
        touch_pages(300)
        with counters:
            touch_pages(500)
        touch_pages(300)
        self.assertAlmostEqual(counters.read()["page-faults"], 510, delta=10)
        self.assertEqual(counters.describe()["cpu-time"][:3], ("cpu-time", "kernel", "ns"))
        self.assertRaises(ValueError, counters.start)

    def test_differences_and_stops(self):
        counters = tallyho.Counters("page-faults", start_stopped=True)
        touch_pages(100)
        self.assertEqual(counters.difference(), {"page-faults": 0})
        counters.start()
        touch_pages(200)
        counters.stop()
        self.assertAlmostEqual(counters.difference()["page-faults"], 210, delta=10)
        self.assertEqual(counters.difference(), {"page-faults": 0})

    def test_a_missing_count_is_none(self):
        self.assertRaises(tallyho.Error, tallyho.Counters, "load-bytes")
        counters = tallyho.Counters("load-bytes,cpu-time,wall-time", allow_unavailable=True)
        self.assertIsNone(counters.read()["load-bytes"])
        self.assertEqual(counters.describe()["load-bytes"].source, "unavailable")
        self.assertIsNone(counters.metric("ipc"))
        counts = {"load-bytes": None, "cpu-time": 1, "wall-time": 4}
        self.assertEqual(counters.metric("cpus-used", counts), 0.25)

    def test_errors_have_the_librarys_words(self):
        with self.assertRaisesRegex(tallyho.Error, '"instructions"') as caught:
            tallyho.Counters("instrucions")
        self.assertEqual(caught.exception.errno, errno.ENOENT)

    def test_only_its_thread_reads_a_set(self):
        counters, codes = tallyho.Counters("cpu-time"), []

        def read():
            try:
                counters.read()
            except tallyho.Error as error:
                codes.append(error.errno)
            counters.close()

        on_a_thread(read)
        self.assertEqual(codes, [errno.EPERM])
        self.assertRaises(ValueError, counters.read)

    def test_nothing_leaks(self):
        def use():
            with tallyho.Counters("cpu-time,wall-time") as counters:
                counters.difference(), counters.metric("cpus-used")
            counters.read(), counters.describe()

        use()
        before = sys.getallocatedblocks(), len(os.listdir("/proc/self/fd"))
        for _ in range(500):
            use()
        self.assertLess(sys.getallocatedblocks() - before[0], 250)
        self.assertEqual(len(os.listdir("/proc/self/fd")), before[1])


class Translated(unittest.TestCase):
    def test_each_product_of_floats_is_one_flop(self):
        try:
            counters = tallyho.Counters("flops", translate="always")
        except tallyho.Error as error:
            self.skipTest(error.strerror)
        value = 1.0
        with counters:
            for _ in range(1000):
                value *= 1.5
        self.assertEqual(counters.read(), {"flops": 1000})
        self.assertEqual(counters.describe()["flops"].source, "translated")


unittest.main()
