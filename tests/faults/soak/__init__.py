"""Many mixed calls under faults, then an audit: python -m tests.faults.soak [--calls N] [--seed N]

The *stage* is four hosts with a broker each on one state_dir, and three servers. An *errand* is one thing that a
model does there, and a *fault* one thing that goes wrong. The *diary* holds what hosts and the person saw and said,
and the *audit* compares that with the servers' journals and the ledger. The seed fixes the order of errands and
faults; how they overlap is up to the machine.
"""
