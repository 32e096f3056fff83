"""The way of a call. The checks decide; this does the waiting, asking, recording and sending around them.

Proposal ─ checks (with facts) ─ repeat ─ confirm ─▶ Command ─ record ─ dispatch ─ classify ─ clean ─ record ─▶ Receipt
"""

import asyncio
import logging
import time
from dataclasses import replace

from broker import webhook
from broker.admission import Adopt, Ask, Claim, Recall, Reconcile, Refuse, Send, Wait, under_same_key
from broker.call import Command, Proposal, Receipt, new_id
from broker.checks import decide
from broker.confirmation import Confirmation, FormReturn
from broker.core import Broker
from broker.decision import Circumstances, Decision
from broker.dispatch import Flight
from broker.entry import Scribe
from broker.errors import LedgerUnavailable, Refusal, ledger_unavailable
from broker.host import Host
from broker.lookups import look_up, reconcile
from broker.outcomes import Outcome
from broker.recall import recorded_reply
from broker.record import Entry
from broker.results.classify import not_sent, outcome_unknown, unanswered
from broker.results.cleaning import clean
from broker.results.delivery import delivered
from broker.results.reply import Form, Reply
from broker.session import Session, Turn
from broker.telemetry.spans import Operation
from catalog.contract import Contract
from catalog.names import server_of
from catalog.values import shorten

log = logging.getLogger(__name__)
# The others complete what a person types, or ask to hear of changes.
_CALLS_PROPER = ("tools/call", "resources/read", "prompts/get")


class Call:
    def __init__(self, broker: Broker, proposal: Proposal, session: Session, host: Host, operation: Operation) -> None:
        self._broker = broker
        self._recorder = broker.recorder
        self._proposal = proposal
        self._session = session
        self._host = host
        self._operation = operation
        self._confirmation = Confirmation(broker, proposal, host, operation)
        self._moment = Circumstances(new_id("call"), new_id("key"))
        undecided = Decision(proposal, broker.fleet.policy(proposal.principal), self._moment)
        self._scribe = Scribe(undecided, broker.secrets, session.id, operation.trace_id)
        self._waiting_on: str | None = None
        """The approval whose entry this call shares. Until then it has no entry of its own."""
        self._reconciled: frozenset[str] = frozenset()
        self._charged = self._sent = False

    async def run(self, returned: FormReturn | None = None) -> Reply | Form:
        try:
            try:
                answer = await self._proceed(returned)
            except Refusal as refusal:
                answer = await self._refuse(refusal)
        except LedgerUnavailable as error:
            answer = self._refused(ledger_unavailable(error))
        except asyncio.CancelledError:
            if not self._sent:
                self._refused(Refusal("cancelled", "The host cancelled the call before it was sent."))
            raise
        finally:
            self._session.budget.in_flight -= self._charged
            self._broker.in_flight[self._proposal.principal.tenant] -= self._charged
        self._account_for(answer)
        return answer

    async def preview(self) -> Entry:
        """What would be decided, short of the ledger and the person. Only look-ups are sent."""
        try:
            await self._find_server()
        except Refusal as refusal:
            return self._scribe.refused(refusal)
        self._take_stock(charge=False)
        decision = await self._decide_on_facts(self._decide())
        return (
            self._scribe.refused(decision.refusal) if decision.refusal else self._scribe.dispatched(decision.command())
        )

    async def _proceed(self, returned: FormReturn | None) -> Reply | Form:
        await self._find_server()
        self._take_stock(charge=returned is None)
        if returned:
            approval = await self._confirmation.resume(returned)
            self._adopt(Adopt(approval.call_id, approval.call_key, approval.approval_id))
            await self._confirmation.take(approval, returned)
        while True:
            closed = await self._concluded() if self._waiting_on else None
            match closed or await self._try_to_send():
                case Reply() as reply:
                    return reply
                case Recall(call_id):
                    return await self._recall(call_id)
                case Refuse(refusal):
                    raise refusal
                case Wait(approval, is_new):
                    if is_new and (url := self._broker.settings.confirm.webhook):
                        self._broker.chores.start(webhook.announce(url, approval))
                    self._adopt(Adopt(approval.call_id, approval.call_key, approval.approval_id))
                    if form := await self._confirmation.ask(approval):
                        return form

    async def _try_to_send(self) -> Reply | Wait | Recall | Refuse:
        """One pass from the checks to the server. Nobody is asked here, since a write holds its turn throughout."""
        self._moment = replace(self._moment, facts={}) if self._moment.facts else self._moment
        decision = self._decide()
        if decision.intent is None:
            return _refusal_of(decision)
        async with self._turn(decision) as turn:
            if not decision.contract.is_read and (known := await self._look_for_twin(decision)):
                return known
            if not decision.refusal and (
                upstream := self._broker.fleet.running(self._session.principal, decision.contract.server)
            ):
                await upstream.connected(self._proposal.principal.tenant)
            while True:
                decision = await self._decide_on_facts(decision)
                if decision.refusal:
                    return _refusal_of(decision)
                command = decision.command()
                if decision.confirm_reasons and command.method not in _CALLS_PROPER:
                    return Refuse(
                        Refusal("policy_denied", "A rule asks for a person, and this request cannot wait for one.")
                    )
                if decision.contract.is_read and not decision.confirm_reasons and not self._waiting_on:
                    return await self._send_read(command)
                claim = await self._claim(decision, command)
                match step := await self._admit(claim):
                    case Send():
                        return await self._send_recorded(command, claim.entry, turn)
                    case Adopt():
                        self._adopt(step)
                    case Reconcile(earlier):
                        self._reconciled |= {earlier.call_id}
                        settled = await reconcile(self._broker, earlier, self._session, self._operation)
                        if settled.outcome == Outcome.FAILED and settled.command:
                            self._moment = replace(self._moment, key=settled.command["key"])
                    case _:
                        assert not isinstance(step, Ask), "the ledger turns a question into a wait"
                        return step

    # Deciding

    async def _find_server(self) -> None:
        """With no cached listing, a name cannot be judged before its server has spoken."""
        fleet, principal, name = self._broker.fleet, self._proposal.principal, self._proposal.name
        view = fleet.policy(principal).view
        if (contract := view.find(name)) and view.visibility(contract).visible:
            if contract.unaccepted and (upstream := fleet.running(principal, contract.server)):
                await upstream.connected(self._proposal.principal.tenant)
                await upstream.review()  # It may have been accepted a moment ago.
            return
        server = server_of(name) if server_of(name) in fleet.upstreams(principal) else None
        starting = [
            each for each in fleet.reachable(principal) if each.name == server or not (server or each.settings.prefix)
        ]
        await fleet.tried(starting)
        if server and starting and (starting[0].listing is None or starting[0].relisting):
            await starting[0].connected(self._proposal.principal.tenant)

    def _take_stock(self, *, charge: bool) -> None:
        """Where the session stands with this tool."""
        session, broker = self._session, self._broker
        contract = broker.fleet.policy(self._proposal.principal).view.find(self._proposal.name)
        over = self._spend(contract) if charge else None
        offered = session.shortlist.get(contract.name) if contract else None
        shortlist_id = offered.shortlist_id if offered else None
        if over or shortlist_id or session.succeeded:
            self._moment = replace(
                self._moment, over_budget=over, shortlist_id=shortlist_id, succeeded=session.succeeded
            )

    def _spend(self, contract: Contract | None) -> Refusal | None:
        limits, tenant = self._broker.settings.limits, self._proposal.principal.tenant
        if 0 < limits.tenant_calls_in_flight <= self._broker.in_flight[tenant]:
            return Refusal.until(
                "rate_limited", f"A tenant's limit is {limits.tenant_calls_in_flight} calls at once.", 1
            )
        if over := self._session.budget.spend(self._proposal, contract, limits):
            return over
        self._charged = True
        self._broker.in_flight[tenant] += 1
        return None

    def _decide(self) -> Decision:
        if self._moment.taint is not (taint := self._session.taint):
            self._moment = replace(self._moment, taint=taint)
        decision = decide(self._proposal, self._broker.fleet.policy(self._proposal.principal), self._moment)
        self._scribe = Scribe(
            decision, self._broker.secrets, self._session.id, self._scribe.trace_id, self._scribe.started
        )
        return decision

    async def _decide_on_facts(self, decision: Decision) -> Decision:
        """A decision on the present policy and moment that needs no more look-ups."""
        while True:
            policy = self._broker.fleet.policy(self._proposal.principal)
            if (
                decision.policy is not policy
                or decision.circumstances is not self._moment
                or self._moment.taint is not self._session.taint
            ):
                decision = self._decide()
            if not decision.lookups:
                return decision
            lookups = (
                look_up(self._broker, each, self._session, self._operation) for each in decision.lookups.values()
            )
            found = dict(zip(decision.lookups, await asyncio.gather(*lookups), strict=True))
            self._moment = replace(self._moment, facts={**self._moment.facts, **found})

    def _turn(self, decision: Decision) -> Turn:
        contract = decision.contract
        server = decision.policy.server(contract.server)
        return Turn(None if contract.is_read or server.parallel_writes else self._session.write_queues[contract.server])

    # The ledger

    async def _look_for_twin(self, decision: Decision) -> Recall | Refuse | None:
        """Before the facts, which the first sending of this very write may have changed."""
        if not (self._proposal.idempotency_key or decision.lookups):
            return None
        identity, request_key = self._scribe.fingerprints(await self._recorder.seal())
        if request_key and (keyed := await self._recorder.run(lambda ledger: ledger.entries.sent_under(request_key))):
            return under_same_key(keyed, identity)
        if not self._waiting_on and (
            twin := await self._recorder.run(lambda ledger: ledger.approvals.open_for(identity))
        ):
            self._adopt(Adopt(twin.call_id, twin.call_key, twin.approval_id))
        return None

    async def _claim(self, decision: Decision, command: Command) -> Claim:
        claim = self._scribe.claim(command, await self._recorder.seal(), self._recorder.new_holder())
        reconciled = self._reconciled if decision.contract.settings.reconcile else None
        return replace(claim, reconciled=reconciled, waiting_on=self._waiting_on)

    async def _admit(self, claim: Claim) -> Send | Ask | Wait | Adopt | Reconcile | Recall | Refuse:
        try:
            return await self._recorder.run(lambda ledger: ledger.writes.admit(claim))
        except BaseException as error:
            # The transaction may have committed all the same, and then the record must say that nothing left.
            why = ledger_unavailable() if isinstance(error, Exception) else Refusal("cancelled", "The host cancelled.")
            unsent = self._scribe.answered(claim.entry, not_sent(why))
            self._recorder.owe(lambda ledger: ledger.writes.record_answer(unsent))
            raise

    def _adopt(self, step: Adopt) -> None:
        self._moment = replace(self._moment, call_id=step.call_id, key=step.key)
        self._waiting_on = step.approval_id

    async def _concluded(self, refused: Entry | None = None) -> Recall | Refuse | None:
        approval_id = self._waiting_on
        assert approval_id is not None
        return await self._recorder.run(lambda ledger: ledger.writes.conclude(approval_id, refused))

    # Sending

    async def _send_read(self, command: Command) -> Reply:
        if self._recorder.backed_up:
            raise ledger_unavailable()

        def record(receipt: Receipt) -> Receipt:
            cleaned = clean(receipt, command, self._scribe.masker, self._broker.fleet.log_of(command))
            scribe, now = self._scribe, time.time()
            self._recorder.note_later(lambda: scribe.answered(scribe.dispatched(command), cleaned, now))
            return cleaned

        self._sent = True
        flight = Flight(command, self._session, self._host, self._operation, record)
        return await self._reply(command, record(await self._broker.dispatcher.send(flight)))

    async def _send_recorded(self, command: Command, entry: Entry, turn: Turn) -> Reply:
        def record(receipt: Receipt) -> Receipt:
            cleaned = clean(receipt, command, self._scribe.masker, self._broker.fleet.log_of(command))
            answered = self._scribe.answered(entry, cleaned)
            self._recorder.owe(lambda ledger: ledger.writes.record_answer(answered))
            return cleaned

        self._sent = True
        flight = Flight(command, self._session, self._host, self._operation, record, turn)
        try:
            receipt = record(await self._broker.dispatcher.send(flight))
        except Exception:
            log.exception("Handling the answer to %s failed", command.call_id)
            receipt = record(unanswered(command, "upstream_error", "sent an answer that could not be handled"))
        await self._recorder.caught_up()
        return await self._reply(command, receipt)

    # Answering

    async def _reply(self, command: Command, receipt: Receipt) -> Reply:
        if receipt.result and command.contract.is_tool:
            text = self._broker.pages.keep(command.call_id, receipt.result)
            if (
                (team := self._broker.team)
                and command.contract.is_read
                and 0 < command.contract.settings.max_result_chars < len(text)
            ):
                await team.keep_pages(command.principal, command.call_id, text)
        reply = Reply(
            command.call_id,
            command.contract.name,
            receipt.outcome,
            receipt.result,
            receipt.failure,
            misfit=receipt.misfit,
        )
        return delivered(reply, command.contract, self._session, reaches_model=command.method in _CALLS_PROPER)

    async def _recall(self, call_id: str) -> Reply:
        if call_id != self._moment.call_id:
            await self._end_unsent(
                Refusal("already_sent", f"It was sent before, as call {call_id}.", {"sent_as": call_id})
            )
        self._sent = True
        try:
            return await recorded_reply(self._broker, call_id, self._session, self._operation)
        except LedgerUnavailable:
            unread = outcome_unknown(call_id, "This call was sent before, and its record cannot be read now.")
            return Reply(call_id, self._scribe.decision.tool, Outcome.UNKNOWN, refusal=unread)

    async def _refuse(self, refusal: Refusal) -> Reply:
        closed = await self._end_unsent(refusal)
        if isinstance(closed, Recall):
            return await self._recall(closed.call_id)
        waiting = self._waiting_on and refusal.retryable and not closed
        return self._refusal_reply(refusal, Outcome.AWAITING_APPROVAL if waiting else Outcome.REFUSED)

    async def _end_unsent(self, refusal: Refusal) -> Recall | Refuse | None:
        if not self._waiting_on:
            self._recorder.note(self._scribe.refused(refusal))
            return None
        # An approval outlasts a passing obstacle, so that the person is not asked twice.
        return await self._concluded(None if refusal.retryable else self._scribe.refused(refusal))

    def _refused(self, refusal: Refusal) -> Reply:
        if not self._waiting_on:
            self._recorder.note(self._scribe.refused(refusal))
        return self._refusal_reply(refusal, Outcome.REFUSED)

    def _refusal_reply(self, refusal: Refusal, outcome: Outcome) -> Reply:
        # A hidden tool must not give itself away by the name that it resolved to.
        decision = self._scribe.decision
        tool = decision.tool if "visibility" in decision.passed else shorten(self._proposal.name, 200)
        return Reply(self._moment.call_id, tool, outcome, refusal=refusal)

    def _account_for(self, answer: Reply | Form) -> None:
        decision, budget = self._scribe.decision, self._session.budget
        if isinstance(answer, Reply):
            budget.ended(self._proposal, answer.code, self._broker.settings.limits)
            if self._charged and not self._sent and decision.found:
                budget.not_sent(decision.found)
            if answer.outcome == Outcome.SUCCEEDED:
                self._session.has_succeeded(answer.tool)
                if offered := self._session.shortlist.get(answer.tool):
                    self._broker.finder.used(self._session, answer.tool, offered)
        self._scribe.annotate(self._operation, answer)


def _refusal_of(decision: Decision) -> Refuse:
    assert decision.refusal is not None
    return Refuse(decision.refusal)
