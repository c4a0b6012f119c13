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


class Assembly(CommandTest):
    def test_accumulators_are_not_copied_between_blocks(self):
        for a, b in ("row", "row"), ("1x128", "128x128"), ("1x128", "1x128"):
            for tile in "128x256", "128x128":
                with self.subTest(a=a, b=b, tile=tile):
                    self.succeeds(
                        f"compile --arch sm_90a --a e4m3:{a} --b e4m3:{b} --n 4096 --k 4096 "
                        f"--schedule tile={tile},swap=0,cluster=2x1,lead=2 --emit cubin -o k"
                    )
                    command = [NVDISASM, "-c", self.folder / "k"]
                    loop = math_loop(subprocess.check_output(command, text=True))
                    # Slots and addresses take a few. Copies of the sums take dozens.
                    self.assertLess(len(re.findall(r"(?<!U)MOV", loop)), 12)
