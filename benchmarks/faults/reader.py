"""Holds a store open for reading until it is killed, as a forgotten notebook does. Usage: reader STORE"""

import sys

import duckdb

from benchmarks.faults.journal import note

if __name__ == "__main__":
    with duckdb.connect(sys.argv[1], read_only=True):
        note("begun")
        sys.stdin.read()
