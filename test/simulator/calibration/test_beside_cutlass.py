"""tools/beside_cutlass.py counts the steady turn of the right loop."""

import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "tools"))
from beside_cutlass import LOAD, MMA, ToolError, main_loop, read_blocks

# A loop over tiles, with a peeled MMA, around a loop over K. That one retries its wait out of
# line, and can skip an MMA and some moves.
LISTING = """
.L_tile:
  QMMA.16832 R0, R1
.L_step:
  SYNCS.PHASECHK P0, [R2]
  @!P0 BRA `(.L_retry)
.L_ready:
  QMMA.16832 R0, R1
  BRA.U !UP0, `(.L_short)
  QMMA.16832 R0, R1
.L_short:
  @P1 BRA `(.L_next)
  MOV R3, R4
.L_next:
  @P2 BRA `(.L_step)
  @P3 BRA `(.L_tile)
  EXIT
.L_retry:
  SYNCS.PHASECHK P0, [R2]
  @!P0 BRA `(.L_retry)
  BRA `(.L_ready)
"""


def blocks():
    lines = LISTING.splitlines()
    return read_blocks("\n".join(f"  /*00f0*/{x} ;" if x.startswith(" ") else x for x in lines))


class LoopTest(unittest.TestCase):
    def test_takes_all_of_the_work_and_no_detour(self):
        expected = "SYNCS.PHASECHK BRA QMMA.16832 BRA.U QMMA.16832 BRA BRA"
        self.assertEqual(" ".join(main_loop(blocks(), MMA)), expected)

    def test_says_when_there_is_no_such_loop(self):
        with self.assertRaisesRegex(ToolError, "no loop has"):
            main_loop(blocks(), LOAD)
