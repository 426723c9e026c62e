"""The phrases by which a tool's result says that the call failed, found nothing, or is still pending."""

from __future__ import annotations

import re

_FLAGS = re.IGNORECASE | re.VERBOSE

# A result that opens by reporting a failure. Errors further in are data: a log file, a search hit.
ERROR = re.compile(
    r"""[\s\[<(*#"'❌⚠️]{0,8}(?:
        (?:tool[ _](?:use[ _]|call[ _]|execution[ _])?)?
            (?:error|err|fatal|exception|failed|failure|errore|erreur|fehler|błąd|blad|ошибка|échec|fallo)
            (?:\s*(?:[:\]>!\-–—]|\((?!\d{4}\b|film)|\.?$|\.\s)|\s+(?:\d{3}\b|code|(?:while|when|during|in|on|from|at|al|lors|beim?
                |при|podczas|durante|with|occurred)\b|to\ (?-i:[a-z])|(?!handling|logging|reporting|tracking|monitoring)\w+ing\b))
      | (?:[\w.]+\.)?(?-i:[A-Z]\w*(?:Error|Exception))\s*(?:[:(]|$)
      | (?:sql|database|api)\ error:
      | traceback\ \(most\ recent
      | an?\ (?:\w+\ )?(?:error|exception)\ (?:has\ )?occurred
      | (?:unable\ to|could\ ?n[o']t|cannot|can't)\s(?-i:[a-z])
      | (?:permission|access)\ denied | rate[ _]limit(?:ed|\ exceeded)
      | (?:unauthori[sz]ed|forbidden)(?:\s*(?:[:.!\-]|$)|\ (?:access|request|to|for)\b)
      | (?:request\ |connection\ |operation\ |command\ )?(?:timed\ out|timeout\s*(?:$|[:(.]|after))
      | connection\ (?:refused|reset) | service\ unavailable | internal\ server\ error
      | (?-i:E(?:NOENT|ACCES|PERM|EXIST|NOSPC|ROFS|BUSY|ISDIR|NOTDIR|CONN[A-Z]+|TIMEDOUT))\b
      | (?:http[/\d. ]*\s|status[: ]+)[45]\d\d\b
      | [45]\d\d:?\ (?:bad\ |unauth|forbid|not\ (?:found|allowed)|conflict|too\ many|internal|service|gateway
            |unproc|payment\ req)
      | (?:\w++\ ){1,3}failed\s*(?:[:.!]|$)(?<!0\ failed)
      | (?:auth\w+|connection|validation|network|request|build|tool)\ failure\s*(?:[:.!]|$)
      | (?:unknown|invalid)\ (?:tool|action|function|argument|parameter)
      | (?:[\w/.-]++:\ ){1,3}[^\n]{0,160}(?:command\ not\ found|no\ such\ file\ or\ directory|permission\ denied)
      | (?:\w++\ ){1,3}(?:has\ )?introduced\ (?:new\ )?syntax\ error
      | no\ (?:replacement|changes?)\ (?:was|were)\ (?:performed|made|applied)
      | \d+\ validation\ errors?\b
      | (?:th(?:e|is)\ )?tool\ (?:(?:call|use|execution|invocation)\ ){1,2}(?:was\ |is\ |has\ been\ )?
            (?:rejected|denied|declined|not\ approved)
      | (?:the\ )?user\ (?:rejected|denied|declined|doesn't\ want\ to\ proceed\ with)\ th(?:e|is)\ tool\b
    )""",
    _FLAGS,
)
EXIT_CODE = re.compile(
    r"(?:<returncode>|(?:^|\. )\W{0,2}(?:(?:process|command|the command) (?:exited|finished|completed|failed) with )?"
    r"exit(?:ed with)?[ _](?:code|status)[:= ]+|^process exited with code )(-?\d+)",
    re.IGNORECASE | re.MULTILINE,
)
# What a shell that reports no exit status leaves in the output. Put a line break before the text:
# searching for one is many times quicker than trying `^` at every character.
COMMAND_FAILED = re.compile(
    r"\n(?:\W{0,3}(?:\[(?:remote )?rejected\]|error: failed|fatal: |job for \S+ failed|npm err)"
    r"|(?<=\A\n)nothing to commit)",
    re.IGNORECASE,
)
FAILED_STATES = frozenset(("error", "failed", "failure", "fail", "denied", "timeout", "unauthorized"))

NOTHING = re.compile(r"""|null|none|nil|""|''|\(\)|\w+\(\[?\]?(?:,[\w =]+)?\)""", re.IGNORECASE)
FOUND_NOTHING = re.compile(
    r"""\W{0,3}(?:(?:sorry|unfortunately),?\ )?(?:(?:i|we)\ )?(?:
        (?:could\ ?n[o']t|did\ ?n[o']t|unable\ to|cannot|can't)\ (?:find|locate)\b
      | (?:found\ |there\ (?:are|were|is)\ )?(?:no|0|zero)\ (?:more\ |matching\ )?
            (?:results?|matches|hits|records|rows|items|entries|data)\b(?!\ (?-i:[A-Z]))
      | no\ [^.\n]{1,60}?\ (?:found|matched|match(?:es)?\ (?:your|the))\b
      | nothing\ (?:was\ )?(?:found|matched)
      | nessun\w?\ risultat | keine\ (?:ergebnisse|treffer) | aucun\ résultat | sin\ resultados | brak\ wyników
      | ничего\ не\ найдено
    )""",
    _FLAGS,
)

# The patterns below take lower-case text with spaces for underscores.
_NOT_FOUND = r"""not\ found|no\ such|(?:does\ ?n[o']t|do\ not)\ exist|nicht\ gefunden|existiert\ nicht|no\ encontrad|no\ existe
    |no\ se\ encontr|introuvable|non\ trouvé|non\ trovat|nie\ znaleziono|nie\ istnieje|не\ найден|не\ существует"""
_BAD_INPUT = r"""not\ (?:provided|specified|(?:a\ )?valid)\b|must\ be\ one\ of|^(?:invalid|missing|unsupported)\ (?!.*\bis\ an?\b)
    |^please\ (?:provide|specify)"""
_DID_NOT_HAPPEN = r"""(?:did|does|could|was|were|has|have)\ ?n[o']t\ (?!(?:need|require|contain|chang|any|an?\b))
    |cannot|can't|unable|not\ (?:allowed|permitted|authori[sz]ed|eligible|supported|sent|saved|applied|possible|enough)
    |insufficient
    |^only\ .{1,60}\ (?:may|can|are\ (?:allowed|eligible))\b|(?:limit|cap|quota)\ (?:\w+\ ){0,2}(?:reached|exceeded)"""
# Words that may be data in any other result, but are a refusal in that of a write.
_REFUSAL_WORDS = """
missing invalid declined rejected denied refused unavailable not_available offline unreachable failed failure
unauthorized exceeded exceeds bounced expired timed_out timeout conflict not_responding no_slots fully_booked
out_of_stock sold_out unchanged jammed not_connected dry_run already_exists must_be must_contain must_have
is_required restricted prohibited forbidden not_enrolled not_registered not_active not_a_member nicht_gefunden
existiert_nicht ungültig abgelehnt verweigert unzureichend nicht_verfügbar fehlgeschlagen nicht_möglich
nicht_erreichbar abgelaufen nicht_erlaubt ausgebucht keine_berechtigung no_encontrad no_existe no_se_encontr
no_se_pudo no_se_puede inválid no_válid rechazad denegad insuficiente no_disponible falló fallid imposible
no_quedan sin_conexión caducad no_permitid introuvable non_trouvé inexistant invalide refusé rejeté
insuffisant indisponible échec échoué impossible hors_ligne injoignable expiré non_autorisé non_trovat
inesistente non_valid rifiutat negat insufficiente non_disponibile fallit impossibile non_riuscit
non_raggiungibile scadut non_consentit nie_znaleziono nie_istnieje nieprawidłow odrzucon odmowa
niewystarczając niedostępn nie_udało nie_powiod nie_można brak_środków brak_uprawnień brak_wolnych wygasł
не_найден не_существует недопустим неверн отклонен отклонён отказ недостаточно недоступ не_удалось невозможно
не_в_сети не_отвечает нет_доступа нет_свободных истек истёк"""

NOT_FOUND = re.compile(_NOT_FOUND, re.VERBOSE)
BAD_INPUT = re.compile(_BAD_INPUT, re.VERBOSE)
DID_NOT_HAPPEN = re.compile(_DID_NOT_HAPPEN, re.VERBOSE)
_WORDS = "|".join(_REFUSAL_WORDS.split()).replace("_", r"\ ")
REFUSAL = re.compile(
    rf"""(?<![\w/@.-])(?<!\bno\ )(?<!\b0\ )(?<!without\ )(?:{_NOT_FOUND}|{_BAD_INPUT}|{_DID_NOT_HAPPEN}|{_WORDS})
    |^[45]\d\d:|^no\ [^.]{{1,60}}\ (?:found|available|left)\b""",
    re.VERBOSE,
)
APOLOGY = re.compile(r"\W*(?:(?:we're|we are|i'm|i am) )?(?:sorry|unfortunately|apolog|oops)")
NEGATION = re.compile(r"\b(?:not|no|cannot|unable|wrong)\b|n't\b")

_AWAITS_APPROVAL = (
    r"(?:pending|awaiting|requires?|needs?|(?:waiting|held|queued|submitted) for|under)"
    r" (?:\w+ ){0,2}(?:approval|review)|^(?:waitlisted|held|on hold)$"
)
AWAITS_APPROVAL = re.compile(_AWAITS_APPROVAL)
PENDING = re.compile(rf"{_AWAITS_APPROVAL}|^pending$|\bis (?:still )?pending\b")
