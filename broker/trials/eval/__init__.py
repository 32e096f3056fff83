"""Are the right tools chosen?

A *case* is something that a user says, with what should come of it. Each runs on the *bench*, a broker with an empty
ledger. Alone, a case tries the shortlist and the policy; with a model, the *agent* loop makes an *attempt*, whose
*steps* are its calls. Either way it ends in a *score*.
"""
