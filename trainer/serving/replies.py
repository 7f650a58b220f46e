"""From a request's body to its response's, wherever that work runs."""

import json
from dataclasses import dataclass
from typing import Any

from trainer.serving.batcher import Answers, answers_to
from trainer.serving.csv_bodies import from_csv
from trainer.serving.gaps import Gaps
from trainer.serving.requests import DecodedRequest, require_signature
from trainer.serving.versions import ServedModel
from utils.errors import InputError

_MOST_INSTANCES, _MOST_EXPLAINED = 100_000, 1000
_MOST_OUTPUTS = 2_000_000


@dataclass(frozen=True)
class RawRequest:
    """A request to the route of a `verb`, such as predict. The last two are a CSV body's."""

    verb: str
    body: bytes
    strict: bool
    is_csv: bool
    charset: str | None
    signature: str | None


@dataclass(frozen=True)
class Reply:
    body: str
    gaps: Gaps


def reply_to(question: RawRequest, served: ServedModel) -> Reply:
    """Answer a request. A framing with a command of its own gets to see it first."""
    framing = served.export.schema.framing
    if not framing.answers_rows and (reply := served.verb_module.reply_to(question, served)):
        return reply
    if question.verb == "explain":
        request = decoded(question, served)
        return _reply({"explanations": served.explanations(request.inputs)}, request, served)
    if question.verb != "predict":
        raise InputError(f"this model does not {question.verb}. Use predict.")
    request = decoded(question, served)
    return predictions(answers_to(served.export, [request.inputs]), request, served)


def decoded(question: RawRequest, served: ServedModel) -> DecodedRequest:
    widest = max(served.export.head.answer_width, served.export.schema.framing.example_rows)
    most = min(_MOST_INSTANCES, _MOST_OUTPUTS // widest)
    most = _MOST_EXPLAINED if question.verb == "explain" else most
    if question.is_csv:
        signature = require_signature(question.signature)
        request = from_csv(served.decoder, question.body, question.charset, signature, most)
    else:
        request = served.decoder.from_json(question.body, most)
    if question.strict or request.strict:
        request.keys.require_exact()
    return request


def predictions(rows: Answers, request: DecodedRequest, served: ServedModel) -> Reply:
    if not request.by_column:
        return _reply({"predictions": rows}, request, served)
    outputs = {name: [row[name] for row in rows] for name in (rows[0] if rows else ())}
    return _reply({"outputs": outputs}, request, served)


def _reply(content: dict[str, Any], request: DecodedRequest, served: ServedModel) -> Reply:
    return Reply(json.dumps(content | request.keys.report()), served.gaps.of_inputs(request.inputs))
