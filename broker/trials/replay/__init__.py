"""Replay: recorded calls, decided again by the checks that serve.

The *candidate* is the config, and perhaps the export, on trial. A *rerun* is its decision on one entry. A *doubt* is
something that a check needs and the record lacks. A call comes out the same, with *differences*, or *unverified*.
"""
