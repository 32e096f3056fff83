"""What the ledger is told about a command, so that it can tell a repeat and bind an approval."""

from dataclasses import replace

from broker.admission import Claim
from broker.call import Command
from broker.decision import Decision
from broker.entry import Scribe
from broker.question import Question, worded
from broker.seal import Seal


def fingerprints(decision: Decision, seal: Seal) -> tuple[str, str | None]:
    """What identical calls share, and what calls under one idempotency key do."""
    owner = decision.proposal.principal.key
    key = None if decision.contract.is_read else decision.proposal.idempotency_key
    return (
        seal.fingerprint("identity", [owner, decision.tool, decision.intent]),
        seal.fingerprint("request", [owner, key]) if key else None,
    )


def claim_for(
    command: Command, scribe: Scribe, seal: Seal, holder: str, reconciled: frozenset[str], waiting_on: str | None
) -> Claim:
    decision, contract = scribe.decision, command.contract
    identity, request_key = fingerprints(decision, seal)
    agreed_to = [identity, contract.digest, command.scope.variables["args"], decision.approver_roles]
    taint = decision.circumstances.taint
    return Claim(
        entry=replace(scribe.dispatched(command), identity=identity, request_key=request_key, holder=holder),
        key=command.key,
        binding=seal.fingerprint("binding", agreed_to),
        question=_question(command, scribe),
        expires_in=decision.policy.settings.confirm.expires,
        repeat_window=None if contract.is_read or contract.idempotent else contract.settings.repeat_window,
        reconciled=reconciled if contract.settings.reconcile else None,
        waiting_on=waiting_on,
        tainted_at=taint.time if taint else 0,
    )


def _question(command: Command, scribe: Scribe) -> Question:
    decision, contract, masked = scribe.decision, command.contract, scribe.masker.value
    template, reasons = contract.settings.prompt, decision.confirm_reasons
    return Question(
        contract.name,
        contract.risk,
        reasons,
        masked(command.arguments),
        prompt=worded(template, masked(command.scope.variables["args"])) if template else None,
        approver_roles=decision.approver_roles,
        grantable=contract.digest if reasons and decision.grantable else None,
    )
