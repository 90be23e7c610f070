"""Runs a traced vector function in bulk.

program -> graph -> liveness -> accesses -> plan, each worked out once and cached by `binding`.
"""
