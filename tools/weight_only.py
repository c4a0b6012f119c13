#!/usr/bin/env python3
"""Runs `python -m scalemm.peers.weight_only`."""

import runpy

if __name__ == "__main__":
    runpy.run_module("scalemm.peers.weight_only", run_name="__main__", alter_sys=True)
