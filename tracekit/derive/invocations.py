"""Walk a tree in the order things happened, making an invocation for each agent's work on one request."""

from __future__ import annotations

import functools
import operator
import re
from typing import Any

import msgspec

from tracekit.core.jsontext import as_text, canonical, dumps, first
from tracekit.derive import prompts, turns
from tracekit.derive.node import Node, handoff_tool, is_closing_tool
from tracekit.derive.rows import Invocation, Step
from tracekit.derive.rules import Rules
from tracekit.derive.tool_calls import ToolCalls, shortened, timed
from tracekit.derive.tree import Scope, head, is_agent
from tracekit.spans import attrs, content, exits, flattened
from tracekit.spans.messages import Message, Request, read_messages, read_tools

HANDOFF = re.compile(r"(?:transfer|hand_?off|hand_over)_?(?:back_)?to", re.IGNORECASE)
_RESULT = operator.attrgetter("result")
TOOL_FINISHES = frozenset(("tool_calls", "tool_call", "tool_use", "function_call", "tool-calls"))


class InvocationDraft(msgspec.Struct, eq=False):
    """An invocation while it is being put together."""

    row: Invocation
    scope: Scope
    entries: list[Step | InvocationDraft] = []  # its own steps, and agents that it ran without a tool call
    handed_by: InvocationDraft | None = None
    is_last_of_scope: bool = True
    last_turn: Step | None = None
    last_reply: Message | None = None
    awaited: list[Step] = []  # the tool calls since the last turn
    paused: Node | None = None  # the one of those that waits for a person
    cut_off: bool = False  # the last turn recorded nothing of a reply, unlike the one before it
    run_by_provider: set[Step] = set()  # calls that come before the model step of their turn
    hands_to: str | None = None
    last_input: str = ""
    catalogues: list[Any] = []


class InvocationBuilder:
    def __init__(self, rules: Rules, default_agent: str) -> None:
        self.rules = rules
        self.default_agent = default_agent
        self.tool_calls = ToolCalls()
        self.under: dict[Step, list[InvocationDraft]] = {}  # what each tool call delegated
        self.descriptions: dict[str, str] = {}
        self._inputs = flattened.Inputs()

    def scope(self, scope: Scope, via: str, name: str | None = None) -> list[InvocationDraft]:
        """The invocations in one scope: one, or several where it holds a whole conversation."""
        node = scope.node
        splits = node is None or node.is_team or bool(node.span.attributes.get(attrs.TRANSCRIPT))
        name = name or (node.name if node else None) or self.default_agent
        drafts = [InvocationDraft(Invocation(name, via), scope)]
        previous_agent: InvocationDraft | None = None
        if node and node.ends_to_wait and not node.error:
            _mark_waiting_calls(scope)
        for item in scope.items:
            draft = drafts[-1]
            each = item if type(item) is Node else head(item)
            if each.role == "agent" and isinstance(item, Scope):
                previous_agent = self._agent(item, draft, previous_agent)
                continue
            previous_agent = None
            if each.role == "model":
                self._turn(each, drafts, splits)
            elif each.role == "answer":
                self._answer(draft, content.tool_arguments(each.span))
            else:
                self._tool(item, each, draft)
        if node and attrs.CLOSING_MESSAGES in node.span.attributes:
            self.tool_calls.note_saved_states(node)
            self._add_messages(drafts[-1], read_messages(node.span.attributes[attrs.CLOSING_MESSAGES]))
        elif node and node.ends_to_wait and drafts[-1].awaited:
            self._closing_results(node, drafts[-1])
        _close_catalogues(drafts, self.descriptions)
        return drafts

    def _closing_results(self, agent: Node, draft: InvocationDraft) -> None:
        """A last call that the framework refused has no span, so its result is only in the agent's output."""
        open_ids = {step.call_id for step in draft.awaited if step.status == "requested" and step.call_id}
        if open_ids and (output := content.output_message(agent.span)):
            self.tool_calls.note_saved_states(agent)
            for result in output.results:
                if result.id in open_ids:
                    self.tool_calls.reply(result, draft.awaited)

    def _agent(
        self, scope: Scope, caller: InvocationDraft, previous: InvocationDraft | None
    ) -> InvocationDraft:
        node = head(scope)
        if previous and (
            node.handed_from
            or _hands_off(previous)
            or (previous.hands_to and previous.hands_to == node.name)
            or _left_by_hidden_handoff(previous, node)
        ):
            drafts = self.scope(scope, "handoff")
            drafts[0].handed_by, previous.hands_to = previous, drafts[0].row.agent
            _settle_handoff(previous)
            caller.entries += drafts
            return drafts[-1]
        is_handoff = _hands_off(caller)
        drafts = self.scope(scope, "handoff" if is_handoff else "delegation")
        name = (node.name or "").lower()
        call = next((s for s in caller.awaited if s.span_id is None and name in (s.name or "").lower()), None)
        if is_handoff:
            _settle_handoff(caller)
        elif name and call is None and node.called_as_tool and caller.last_turn:
            call = Step("tool", node.name)
            caller.entries.append(call)
            caller.awaited.append(call)
        if call and name and not is_handoff:
            timed(call, node.span)
            call.status, call.error = "failed" if node.error else "succeeded", node.error
            call.result = shortened(drafts[-1].last_turn.text) if drafts[-1].last_turn else None
            self.under.setdefault(call, []).extend(drafts)
        else:
            caller.entries += drafts
        return drafts[-1]

    def _tool(self, item: Node | Scope, node: Node, draft: InvocationDraft) -> None:
        step, requested = self.tool_calls.execution(node, draft.awaited)
        if not requested:
            draft.entries.append(step)
            draft.awaited.append(step)
        if (
            requested
            or step.call_id
            or (draft.last_turn and (step.name or "") in (draft.last_turn.text or ""))
        ):
            draft.row.model_chose = True
        elif draft.row.model_chose is None and _ran_by_code(draft):
            draft.row.model_chose = False
        if node.exit_reason == "needs_input":
            draft.paused = node
        draft.hands_to = node.hands_to or draft.hands_to
        if not node.is_standard:
            description = first(node.span.attributes, attrs.TOOL_DESCRIPTION, "tool.description")
            if isinstance(description, str) and step.name:
                self.descriptions[step.name] = description
        if isinstance(item, Scope):
            self._inside_tool(item, step, draft)

    def _inside_tool(self, item: Scope, step: Step, draft: InvocationDraft) -> None:
        if any(head(inner).role == "model" for inner in item.items):
            uses_tools = any(head(inner).role != "model" for inner in item.items)
            owner = next((head(inner).owner for inner in item.items if head(inner).owner), None)
            name = owner if owner and owner != draft.row.agent else step.name
            self.under.setdefault(step, []).extend(
                self.scope(item, "delegation" if uses_tools else "tool", name)
            )
            return
        previous = None
        # In a transcript, only the call may say what kind of sub-agent it started.
        links = (each.span.attributes for each in item.plumbing if attrs.INDEX in each.span.attributes)
        asked_for = next(
            (as_text(link[attrs.AGENT_NAME]) for link in links if attrs.AGENT_NAME in link), None
        )
        for inner in item.items:
            if isinstance(inner, Scope) and is_agent(inner):
                handed = previous is not None and _hands_off(previous)
                drafts = self.scope(
                    inner, "handoff" if handed else "delegation", asked_for or head(inner).name or step.name
                )
                drafts[0].handed_by = previous if handed else None
                self.under.setdefault(step, []).extend(drafts)
                previous = drafts[-1]
            elif head(inner).role == "tool":
                self._tool(inner, head(inner), draft)

    def _turn(self, node: Node, drafts: list[InvocationDraft], splits: bool) -> None:
        draft = drafts[-1]
        given, is_first = [], draft.last_turn is None
        is_standard = node.is_standard and not node.twins
        if not is_standard:
            self.tool_calls.note_saved_states(node)
        if not is_standard or attrs.INPUT_MESSAGES in node.span.attributes:
            given = self._input(node, draft)
        if given or (splits and (is_first or node.owner)):
            draft = self._read_input(node, drafts, given, splits)
        step, reply, catalogue, answers = turns.read(node, self.rules)
        if given or not is_standard:
            prompts.measure(step, node, given, is_first)
        draft.entries.append(step)
        if step.finish_reason in ("error", "failed"):
            step.status, step.error = "failed", step.error or "error"
        draft.cut_off = reply is None and draft.last_reply is not None and _is_blank(step, node)
        draft.last_turn, draft.last_reply, draft.awaited = step, reply, []
        draft.paused, draft.hands_to = None, None
        if step.finish_reason in TOOL_FINISHES:
            draft.row.model_chose = True
        if reply:
            requests = reply.requests
            if answers:
                for request in requests:
                    if request.name.startswith(answers):
                        self._answer(draft, request.arguments)
                requests = [request for request in requests if not request.name.startswith(answers)]
            if requests:
                self._requests(draft, requests)
            for result in reply.results:  # Tools that the provider ran itself
                self.tool_calls.reply(result, draft.awaited)
            if reply.results and reply.text:
                _put_provider_calls_first(draft, step)
        if catalogue and catalogue not in draft.catalogues[-4:]:
            draft.catalogues.append(catalogue)

    def _read_input(
        self, node: Node, drafts: list[InvocationDraft], given: list[Message], splits: bool
    ) -> InvocationDraft:
        """Process a turn's input messages, and return the invocation that the turn belongs to."""
        draft = drafts[-1]
        cut = len(given)
        while cut and given[cut - 1].role != "assistant":
            cut -= 1
        history, news = given[:cut], given[cut:]
        if draft.last_turn is None:
            self._inherit(draft, history)
        elif history and draft.last_reply is None and not draft.awaited:
            self._requests(draft, history[-1].requests)  # The reply was recorded only as later input.
        if splits:
            draft = self._split(drafts, node, news, continues=bool(history))
        self._add_messages(draft, news)
        return draft

    def _input(self, node: Node, draft: InvocationDraft) -> list[Message]:
        raw = node.span.attributes.get(attrs.INPUT_MESSAGES)
        # A transcript's turn holds only what is new, so an equal input there is a repeated message.
        if isinstance(raw, str) and attrs.INDEX not in node.span.attributes:
            news = _new_messages(raw, draft)
            if news is not None:
                return news
        given = content.input_messages(node.span, self._inputs)
        for twin in node.twins:
            given = given or content.input_messages(twin.span)
        return given

    def _split(
        self, drafts: list[InvocationDraft], node: Node, news: list[Message], continues: bool
    ) -> InvocationDraft:
        """In a conversation, a user's message or another speaker starts a new invocation."""
        draft = drafts[-1]
        speaker = node.owner or draft.row.agent
        if draft.last_turn is None:
            draft.row.agent = speaker
            return draft
        asked = any(message.role == "user" for message in news)
        if draft.scope.node is None:
            asked = asked and continues and not draft.awaited
        elif draft.scope.node.is_team:
            asked = False  # It works on one request, and may pass a tool's result on as the user's words.
        if not asked and speaker == draft.row.agent:
            return draft
        self._add_messages(draft, [message for message in news if message.role == "tool"])
        draft.is_last_of_scope = False
        drafts.append(InvocationDraft(Invocation(speaker, "message" if asked else "handoff"), draft.scope))
        drafts[-1].handed_by = None if asked else draft
        drafts[-1].last_input = draft.last_input
        return drafts[-1]

    def _add_messages(self, draft: InvocationDraft, messages: list[Message]) -> None:
        for message in messages:
            for result in message.results:
                self.tool_calls.reply(result, draft.awaited)
            if message.role == "user" and message.text is not None:
                draft.entries.append(Step("user", message.name, text=shortened(message.text)))

    def _inherit(self, draft: InvocationDraft, history: list[Message]) -> None:
        """Record tool calls from the history before the run. They can back up the agent's claims."""
        awaited: list[Step] = []
        for message in history:
            if message.requests:
                awaited = self.tool_calls.request(
                    [r for r in message.requests if not self.tool_calls.knows(r)], "history"
                )
                draft.entries += awaited
            for result in message.results:
                self.tool_calls.reply(result, awaited)

    def _requests(self, draft: InvocationDraft, requests: list[Request]) -> None:
        if requests:
            draft.awaited = self.tool_calls.request(requests)
            draft.entries += draft.awaited
            draft.row.model_chose = True

    @staticmethod
    def _answer(draft: InvocationDraft, arguments: Any) -> None:
        if isinstance(arguments, dict) and len(arguments) == 1:
            arguments = next(iter(arguments.values()))
            arguments = arguments[0] if isinstance(arguments, list) and len(arguments) == 1 else arguments
        turn = draft.last_turn
        text = canonical(arguments) if isinstance(arguments, dict) else as_text(arguments)
        if turn and text and not (turn.text or "").endswith(text):
            turn.text = shortened(f"{turn.text}\n{text}" if turn.text else text)


def _put_provider_calls_first(draft: InvocationDraft, turn: Step) -> None:
    """The words of a reply come after the calls that the provider ran for it."""
    ran = [call for call in draft.awaited if call.status != "requested"]
    draft.awaited = [call for call in draft.awaited if call.status == "requested"]
    draft.entries[-1 - len(ran) - len(draft.awaited) :] = [*ran, turn, *draft.awaited]
    draft.run_by_provider.update(ran)


def _new_messages(raw: str, draft: InvocationDraft) -> list[Message] | None:
    """Each call repeats the conversation so far. Parsing only its new end keeps long runs linear.

    None where the input does not carry on from the last one.
    """
    before, draft.last_input = draft.last_input, raw[:-1]
    if len(before) <= 2 or not raw.startswith(before):
        return None
    rest = raw[len(before) :].lstrip()
    is_known = draft.last_reply and None not in map(_RESULT, draft.awaited)
    if rest == "]" or (is_known and '"user"' not in rest and '"role"' in rest):
        return []
    return read_messages("[" + rest[1:]) if rest.startswith(",") else None


def _close_catalogues(drafts: list[InvocationDraft], descriptions: dict[str, str]) -> None:
    """Record which tools the invocations of one scope were offered."""
    node = drafts[0].scope.node
    for each in (node, *node.twins) if node and node.role == "agent" else ():
        if not each.is_wordless and (catalogue := content.tool_catalogue(each.span)):
            for draft in drafts:
                draft.catalogues.append(catalogue)
    for draft in drafts:
        if draft.catalogues:
            raw = tuple([c if isinstance(c, str) else dumps(c) for c in draft.catalogues])
            draft.row.tools_offered, draft.row.tool_definitions = _catalogue(raw)
        elif descriptions:
            called = {e.name for e in draft.entries if isinstance(e, Step) and e.kind == "tool"}
            known = [{"name": n, "description": d} for n, d in descriptions.items() if n in called]
            draft.row.tool_definitions = dumps(known) if known else None


@functools.lru_cache(maxsize=256)
def _catalogue(raw: tuple[str, ...]) -> tuple[list[str], str]:
    tools: dict[str, dict[str, Any]] = {}
    for each in raw:
        for tool in read_tools(each):
            tools[tool["name"]] = tools.get(tool["name"], {}) | tool
    return list(tools), dumps(list(tools.values()))


def _mark_waiting_calls(scope: Scope) -> None:
    """A call with no result may just have returned nothing, but then another turn would have followed."""
    for item in reversed(scope.items):
        call = head(item)
        if call.role != "tool":
            return
        if call.may_wait and not call.error and not is_closing_tool(call.name):
            call.exit_reason, call.exit_inferred = "needs_input", True


def _is_blank(turn: Step, node: Node) -> bool:
    """Whether a model call shows no sign of an end, and not because its attributes were lost."""
    span = node.span
    is_lossy = span.dropped_attributes or attrs.INDEX in span.attributes or span.scope == attrs.RECORDER_SCOPE
    return not (turn.output_tokens or turn.finish_reason or is_lossy or attrs.RESPONSE_ID in span.attributes)


def _ran_by_code(draft: InvocationDraft) -> bool:
    """Whether the evidence says that no model asked for the tool that just ran."""
    turn = draft.last_turn
    if turn is None:
        return any(head(item).role == "model" for item in draft.scope.items)
    finished = exits.exit_reason_named(turn.finish_reason) == "completed"
    return turn.text is not None and not draft.catalogues and (finished or draft.last_reply is not None)


def _hands_off(draft: InvocationDraft) -> bool:
    return bool(draft.awaited) and any(HANDOFF.match(step.name or "") for step in draft.awaited)


def _left_by_hidden_handoff(draft: InvocationDraft, successor: Node) -> bool:
    """Whether the last turn asked for a tool that never ran, yet the agent ended well. Notes that call."""
    node, turn = draft.scope.node, draft.last_turn
    if not node or not node.hides_handoff or node.error or not turn:
        return False
    if node.span.parent_id != successor.span.parent_id or node.name == successor.name:
        return False
    if not draft.awaited and turn.finish_reason in TOOL_FINISHES and successor.name:
        draft.awaited = [Step("tool", handoff_tool(successor.name), status="requested")]
        draft.entries += draft.awaited
    unanswered = [step for step in draft.awaited if step.status == "requested"]
    if len(unanswered) != 1:
        return False
    unanswered[0].status = "succeeded"
    return True


def _settle_handoff(draft: InvocationDraft) -> None:
    """Mark a handoff that has no span as succeeded, now that the next agent has started."""
    for step in draft.awaited:
        if step.status == "requested" and HANDOFF.match(step.name or ""):
            step.status = "succeeded"
