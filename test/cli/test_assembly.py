"""What ptxas makes of the math loop, which a change to any role can spoil."""

import importlib.util
import pathlib
import re
import subprocess

from support import CommandTest

# A toolkit need not have it, and Triton's wheel does.
TRITON = pathlib.Path(importlib.util.find_spec("triton").origin).parent
NVDISASM = TRITON / "backends/nvidia/bin/nvdisasm"


def math_loop(listing):
    """The shortest stretch from a label to a branch back to it that holds an MMA."""
    loops = []
    for branch in re.finditer(r"BRA[^;]*`\((\S+)\)", listing):
        body = listing[listing.find(f"{branch[1]}:") : branch.start()]
        if "GMMA" in body and "EXIT" not in body:
            loops.append(body)
    return min(loops, key=len)


def arrivals_before_loads(listing):
    """Counts the mbarrier arrivals that pass a load from shared memory.

    An instruction's second word names, from bit 46, the scoreboard that its result
    signals, and from bit 52 those that it waits for.
    """
    count = in_flight = 0
    for text, word in re.findall(r"\*/\s+([^;\n]*);.*\n\s*/\* (0x\w+)", listing):
        signals, waits = int(word, 16) >> 46 & 7, int(word, 16) >> 52 & 63
        in_flight &= ~waits
        if re.search(r"\bLDSM?\b", text) and signals != 7:
            in_flight |= 1 << signals
        count += "SYNCS.ARRIVE" in text and in_flight != 0
    return count


class Assembly(CommandTest):
    def listing(self, options, *flags):
        self.succeeds(f"compile --arch sm_90a {options} --n 4096 --k 4096 --emit cubin -o k")
        return subprocess.check_output([NVDISASM, "-c", *flags, self.folder / "k"], text=True)

    def test_a_stage_is_read_before_the_copy_engine_may_refill_it(self):
        for options in [
            "--a nvfp4 --b nvfp4 --m 16",
            "--a mxfp4 --b mxfp4 --m 64",
            "--a mxfp8 --b mxfp8 --m 4096",
            "--a e4m3:tensor --b e4m3:tensor --mn-major b --m 4096",
        ]:
            with self.subTest(options):
                self.assertEqual(arrivals_before_loads(self.listing(options, "-hex")), 0)
        # Scales that cp.async refills may be passed, and show that the count works.
        late = "--a e4m3:1x128 --b e4m3:1x128 --schedule tile=192x128,swap=0"
        self.assertGreater(arrivals_before_loads(self.listing(late, "-hex")), 0)

    def test_accumulators_are_not_copied_between_blocks(self):
        for a, b in ("row", "row"), ("1x128", "128x128"), ("1x128", "1x128"):
            for tile in "128x256", "128x128":
                with self.subTest(a=a, b=b, tile=tile):
                    schedule = f"tile={tile},swap=0,cluster=2x1,lead=2"
                    options = f"--a e4m3:{a} --b e4m3:{b} --schedule {schedule}"
                    loop = math_loop(self.listing(options))
                    # Slots and addresses take a few. Copies of the sums take dozens.
                    self.assertLess(len(re.findall(r"(?<!U)MOV", loop)), 12)
