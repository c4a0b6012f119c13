#!/usr/bin/env python3
"""Runs `python -m scalemm.peers.deepgemm`."""

import runpy

if __name__ == "__main__":
    runpy.run_module("scalemm.peers.deepgemm", run_name="__main__", alter_sys=True)
