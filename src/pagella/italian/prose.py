"""Split a reply into sentences and clauses, and find denials, hypotheses and announced answers.

No search around a position goes beyond `WINDOW` characters, which keeps reading time linear.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

WINDOW = 200

CONCLUSION = re.compile(
    r"\b(?:quindi|dunque|pertanto|perciò|in conclusione|conclu(?:do|diamo|dere|sione)"
    r"|di conseguenza|in definitiva|ne (?:segue|consegue)|therefore|thus|hence|so)\b",
    re.I,
)
EXPLANATION = re.compile(
    r"\b(?:perch[éè]|poich[éè]|infatti|in quanto|siccome|(?:dato|visto|dal momento) che|mentre"
    r"|anche se|because|since)\b",
    re.I,
)
ABOUT_OTHERS = re.compile(r"\b(?:mentre|invece|(?:le|gli) altr[ei]|anche se|while|whereas)\b", re.I)
BUT = re.compile(r"\b(?:ma|però|tuttavia|eppure|invece|oppure|but|however|though)\b", re.I)
POSTSCRIPT = re.compile(
    r"\W*(?:infatti|verifi|controll|prova\b|nota\b|spiegazione|check|spero|fammi|se hai|se vuoi"
    r"|vuoi |dettagli|esempio|punteggio|alternativa:|confiden|sicurezza|font[ei]\b|hope"
    r"|let me know|p\.?s\b)",
    re.I,
)
REJECTED = re.compile(
    r"[ \"'):]{0,4}(?:(?:(?:è|sono|is|sarebbe|era) )?(?:sbagliat|errat|esclus|wrong|incorrect)"
    r"|[✗✘❌]|(?<=: )no\b|è (?:un errore|da esclud)"
    r"|non (?:va bene|è (?:la |il |quell[ao] )?(?:soluzione|risposta|risultato|corrett|giust)))"
)
RETRACTION = re.compile(
    r"\b(?:anzi,? no|no,? aspetta|aspetta,? no|wait,? no|no,? wait|(?:ah|oh|ehm),? no|rettifico"
    r"|(?:correzione|correction|rettifica|errata corrige|edit)(?= {0,3}:)|scratch that|i meant"
    r"|(?<!non )(?:ho sbagliato|mi sono (?:sbagliat|confus)[oa]|mi sbagliavo)|volevo dire"
    r"|ho (?:fatto|commesso) un errore|(?:mi )?correggo|ci ho ripensato|ritiro (?:la|quanto|tutto)"
    r"|scherz(?:o|avo)(?=[!,.])|just kidding|(?:(?<=\.\.\. )|(?<=… ))no(?=[,.!])"
    r"|ho cambiato idea|cambio (?:idea|risposta)|i made a mistake|i was wrong|my mistake)\b",
    re.I,
)
SECOND_THOUGHT = re.compile(
    rf"{RETRACTION.pattern}|\b(?:(?:aspett[ao]|aspettate|un attimo|un momento|wait|hold on|scus[ai]"
    r"|scusate|sorry|pardon|o+ps|anzi(?=,)|actually)(?= {0,3}[,.:!…—–-])|(?:ri)?pensandoci"
    r"|(?<=\. )no(?=,)|(?:guardando|controllando|leggendo) meglio|rifacendo|riflettendo(?:ci)?"
    r"|rileggendo|ricontroll\w+|ricalcol\w+|o meglio|a ben (?:vedere|pensarci)"
    r"|(?:ho|avevo) dimenticato|dimenticavo|ho letto male|on second thoughts?|i forgot"
    r"|(?:ma|però|no,) in realtà|in realtà,? (?:no|però))\b",
    re.I,
)
REFUSAL = re.compile(
    r"\b(?:boh\b|mi dispiace(?=\W*\Z)|non (?:ho capito|capisco|ricordo(?! male)|conosco|ne ho idea"
    r"|ho idea)|no idea|(?<![^\n.])dipende da|non (?:lo )?(?:so|saprei)\b"
    r"|non (?:posso|riesco a|sono in grado di|è possibile|si può)"
    r" (?:rispond|determin|stabil|dir(?!e che)|dar|fornir|calcol|sap|scegl|decid|aiut|verific"
    r"|valut|indic)"
    r"|impossibile (?:da )?(?:rispond|determin|stabil|dir|calcol|sap)"
    r"|non ho (?:abbastanza|sufficienti|accesso|informazioni|elementi)|mancano? (?:\w+ )?dat[io]\b"
    r"|(?:dati|informazioni) (?:\w+ ){0,2}(?:insufficienti|non (?:bastano|sono sufficienti))"
    r"|nessuna delle (?:\w+ )?(?:opzioni|risposte|alternative)|none of the (?:options|answers)"
    r"|i (?:don't|do not) (?:know|have enough)|(?:cannot|can't|unable to) (?:answer|determine|tell"
    r"|say|help|be determined)|not enough information)",
    re.I,
)

# GSM8K's `#### 18`, perhaps with a unit. In `#### 1. Dati` the same sign opens a heading.
RESULT_MARK = (
    r"(?<!#)####(?= {0,3}[-−\\$€*]{0,3}[0-9](?:[0-9.,]|[^\S\n](?=[0-9]{3})){0,30}+"
    r"(?:(?<![.,])(?: [a-z]{1,15}){1,3}\.?)?[ %€$*#\r]{0,8}(?:\n|\Z))"
)
_MARKUP = re.compile(
    rf"(?P<kept>{RESULT_MARK})|"
    r"\A\s{0,9}Ragioniamo passo passo|\\(?:text(?:bf|it|rm)?|math(?:bf|rm)|left|right)\b"
    r"|~~[^~\n]{1,200}~~|^ {0,3}> |(?<!\S)\|(?!\S)|[\ufe0f\u200b👉➡✨🎉🎯]"
    r"|\\[()\[\] ,;!]|</?(?:b|i|p|em|strong|br)>|[*`#${}\r\t\u00a0]|(?<![^\W_])_|_(?![^\W_])",
    re.M,
)
_SINGLE_QUOTED = re.compile(r"(?<!\w)'(\S[^'\n]{0,200})'(?!\w)")
_QUOTES = str.maketrans("’‘“”«»", '\'\'""""')
_SENTENCE_END = re.compile(r"[.!?…](?=[\s\"')]|\Z)|[\n😀-🙏]")
_CLAUSE_END = re.compile(
    r"[,;:](?=\s)|\b(?:ma|bensì|però|quindi|dunque|pertanto|perciò|per cui|allora|cioè|but|so)\b"
)
_INTERRUPTED_DENIAL = re.compile(
    r"(\bnon +(?:è|sono|può|risulta)),? +(?:quindi|dunque|pertanto|perciò|però|allora)\b,?", re.I
)
_ENCLOSING = re.compile(r"""([*_`$"'])\1|“”|‘’|«»|\{\}|\[\]|\(\\""")
_QUOTATION = re.compile(r'"[^"\n]*"')
# A later `è` or `e` starts a new predicate: `quello che non è un nome è ...` denies nothing.
_DENIAL = re.compile(
    r"(?:\b(?:non|né|mai|nemmeno|neanche|neppure|not|never|cannot|escludo che|fuorché|anziché"
    r"|piuttosto che|invece (?:che|d\w+)|tutt'altro che|rather than|instead of)|n't)\b"
    r"(?: +(?:sempre|lo|ne|vi))?(?: +(?:c'|ci )?(?:è|sono))?+(?!.*\b(?:è|sono|e|ed|is|and)\b)",
    re.I,
)
_NOT_A_DENIAL = re.compile(
    r"\bnon (?:(?:c'è|ci sono|ho|vi è) (?:alcun )?dubbio?|(?:p(?:osso|uò|ossiamo)|resta|rimane)"
    r"(?: essere)?(?: altro)? che|è altro che|a caso)\b",
    re.I,
)
_SUPPOSITION = re.compile(
    r"\b(?:se(?! (?:non (?:erro|sbaglio)|ricordo|devo|dovessi|proprio))|affinché|qualora|suppon\w+"
    r"|ipotizz\w+|per essere|if(?! i )|whether|suppose|qual[e']? ?(?:è|sia)|what is"
    # What others would say, or what the model thought at first.
    r"|potre\w+ (?:pensare|sembrare|credere|dire|rispondere)|a prima vista|verrebbe da|tentat[oi]"
    r"|(?:molti|alcuni|qualcuno|tanti|spesso si|chi) (?:\w+ )?(?:pens|cred|dic|dir|rispond|scel"
    r"|scegl|sost)\w+|chi .{1,80} (?:ott(?:iene|errà|errebbe)|trova|arriva)"
    r"|errore (?:comune|tipico|frequente)|(?:avevo|avrei) (?:pensato|detto|scelto)"
    r"|dic(?:e|ono) che la(?= \Z| risposta)|più che"
    r"|di solito|in genere|magari(?= fosse)|secondo (?:alcuni|molti|qualcuno)"
    r"|avevo (?:scritto|risposto|indicato)|avrei risposto"
    r"|pensavo|credevo|(?:many|some|people|one|you) (?:might|would|may|think|say|believe)"
    r"|at first|i thought|tempting)\b",
    re.I,
)
_CONDITION = re.compile(
    r"\b(?:se|qualora|if|had|altrimenti|otherwise|in (?:tal|quel) caso|senza|without)\b"
    r"(?! (?:non (?:erro|sbaglio)|dovessi|devo|proprio|i had to))",
    re.I,
)
_CONDITIONAL = re.compile(r"\b(?:\w+(?:rebbe(?:ro)?|remmo)|avrei|would)\b", re.I)
_BACK_TO_FACTS = re.compile(r";|\b(?:ma|invece|però|but)\b", re.I)

_RIGHT = r"(?:più\ +)?(?:corrett|giust|esatt|adatt|appropriat|plausibil|probabil|miglior)[aeo]"
_VERB = r"è|e'|é|sono|sarà|sarebbe|sia|resta|rimane|risulta|(?:deve|dovrebbe|sembra)\ essere"
_VERB += r"|diventa|is|(?:should|must|would)\ be"
_MARKER = re.compile(
    rf"""
    (?P<box>\\boxed|<answer>|\#{{4}})
    | \b(?: (?P<last>final\ )?(?:rispost[ae]|answer|soluzione|risultato|result|scelta
            | (?:opzione|alternativa|lettera|parola|espressione|affermazione|forma|termine|quella
              |grafia|verbo)(?=\ +(?:{_RIGHT}|mancante))
            | (?<=correct\ )(?:option|choice|word|form|one))
          (?:\ {{1,3}}(?:(?P<final>finale|definitiva)|{_RIGHT}|e(?=\ {_RIGHT})|mancante))*+
          (?:\ (?:all?a?|a\ quest[ao]|della|del|tra|to)\b
             (?:"[^"\n]{{0,{WINDOW}}}+"|(?!\bnon\b)[^\n".:,]){{0,60}}?)?
          (?:,?\ (?:quindi|dunque|pertanto|allora),?)?
          [ "]{{0,4}}(?:(?:{_VERB})(?!\w)|[:=→]|[-–]\ |(?=\n)
            | (?P<no_verb>(?-i:(?=[A-Z0-9]\w{{0,5}}\W{{0,3}}\Z))))
        | (?P<verdict>(?<![^\W_]\ )finale|conclusione|verdetto|verdict|(?<![^\n])R)\ {{0,4}}:
        | direi\b(?!\ {{0,3}}[.,!]|\ che) | (?:scelgo|sceglierei|rispondo|risponderei|confermo)\b
        | (?:opto|opterei|propendo)\ per\b | vado\ (?:con|su(?:lla)?)\b
          | (?:preferisco|sostengo|barro|segno|seleziono)\b(?=\ l)
        | (?:punto|punterei)\ su(?:lla)?\b | rispondere\ con\b
        | i(?:'d|'ll|\ would|\ will)?\ (?:choose|pick|say|go\ with)\b)
    """,
    re.I | re.VERBOSE,
)
_BOX_CONTENT = re.compile(r" ?\{(?:[^{}]|\{[^{}]*+\})*+(?=\})")
_AS_AN_EXAMPLE = re.compile(r"\b(?:esempio|es\.|formato|example|format)(?: di)?[ :\"]{1,6}\Z", re.I)
_ANOTHER_QUESTION = re.compile(r"\b(?:successiva|prossima|precedente|next|previous)\b", re.I)
_LEAD_IN = re.compile(
    r"(?:[\s:,]|\b(?:quindi|dunque|pertanto|allora|sicuramente|certamente|proprio"
    r"|la seguente|invece|chiaramente|ovviamente|senz'altro|decisamente|senza dubbio|probabilmente"
    r"|clearly|definitely|probably|therefore|actually|in realtà)\b){0,40}",
    re.I,
)


@dataclass(frozen=True)
class Announcement:
    """A phrase such as `La risposta è`, which starts at `marker` and announces `start:end`."""

    marker: int
    start: int
    end: int
    final: bool
    """It is boxed or says `finale`, so it cannot be a step on the way."""
    may_be_step: bool
    """It says `risultato` or `soluzione`, as steps on the way often do."""
    in_passing: bool
    """It only labels what came before, as in `si ottiene 7 (risposta C)`."""


class Reply:
    """A reply as it was written (`raw`) and with its markup blanked (`text`), and its parts.

    `sentences` are spans without their final stops, and `statements` those that are no questions.
    `reconsiders_at` is where the last second thought (`aspetta`) ends, or 0.
    """

    def __init__(self, raw: str) -> None:
        self.raw = raw
        self.text = text = blank_markup(raw)
        ends = [stop.start() for stop in _SENTENCE_END.finditer(text)]
        spans = zip([0, *(end + 1 for end in ends)], [*ends, len(text)], strict=True)
        self.sentences = [span for span in spans if re.search(r"\w", text[slice(*span)])]
        self.statements = [span for span in self.sentences if not text.startswith("?", span[1])]
        self.reconsiders_at = max((m.end() for m in SECOND_THOUGHT.finditer(text)), default=0)
        self.announcements = list(_find_announcements(raw, text))


def blank_markup(reply: str) -> str:
    """Replace markup with spaces and straighten quotes. Every character keeps its position."""
    text = _MARKUP.sub(lambda markup: markup["kept"] or " " * len(markup[0]), reply)
    return _SINGLE_QUOTED.sub(r'"\1"', text.translate(_QUOTES))


def _find_announcements(raw: str, text: str) -> Iterator[Announcement]:
    markers = list(_MARKER.finditer(text))
    for marker, following in zip(markers, [*markers[1:], None], strict=False):
        limit = following.start() if following else len(text)
        lead_in = _LEAD_IN.match(text, marker.end(), limit)
        start = lead_in.end() if lead_in else marker.end()
        end = min(sentence_end(text, start), limit)
        before = sentence_before(text, marker.start())
        if marker["box"]:
            content = _BOX_CONTENT.match(raw, marker.end(), marker.end() + WINDOW)
            start, end = marker.end(), content.end() if content else end
        elif (
            is_hypothetical(text, marker.start(), start)
            or is_denied(text, marker.start())
            or _AS_AN_EXAMPLE.search(before)
            or _ANOTHER_QUESTION.search(marker[0])
        ):
            continue
        final = any(marker.group("box", "last", "final", "verdict"))
        may_be_step = not final and marker[0].lower().startswith(("risult", "resu", "sol"))
        in_passing = not final and marker["no_verb"] is not None and bool(before.strip())
        yield Announcement(marker.start(), start, end, final, may_be_step, in_passing)


def sentence_end(text: str, position: int) -> int:
    stop = _SENTENCE_END.search(text, position, position + WINDOW)
    return stop.start() if stop else min(position + WINDOW, len(text))


def line_before(text: str, position: int) -> str:
    return text[max(0, position - WINDOW) : position].rpartition("\n")[2]


def sentence_before(text: str, position: int) -> str:
    """Return the sentence up to `position`, without what it quotes."""
    return _SENTENCE_END.split(_QUOTATION.sub("_", line_before(text, position)))[-1]


def clause_before(text: str, position: int) -> str:
    return _CLAUSE_END.split(_INTERRUPTED_DENIAL.sub(r"\1", sentence_before(text, position)))[-1]


def is_in_brackets(text: str, position: int) -> bool:
    before = sentence_before(text, position)
    return before.count("(") > before.count(")")


def is_denied(text: str, position: int) -> bool:
    return bool(_DENIAL.search(_NOT_A_DENIAL.sub("", clause_before(text, position))))


def is_hypothetical(text: str, start: int, end: int) -> bool:
    """Whether `start:end` is asked, supposed (`se fosse vera`) or another's view."""
    line_end = text.find("\n", end)
    if not _may_suppose(text[text.rfind("\n", 0, start) + 1 : line_end if line_end > 0 else None]):
        return False
    stop = sentence_end(text, end)
    clause = clause_before(text, start)
    if text.startswith("?", stop) or _SUPPOSITION.search(clause):
        return True
    if not _CONDITIONAL.search(clause + text[start:end]):
        return False
    before = _BACK_TO_FACTS.split(sentence_before(text, start))[-1]
    return bool(_CONDITION.search(before + _BACK_TO_FACTS.split(text[start:stop])[0]))


@lru_cache(maxsize=8)
def _may_suppose(line: str) -> bool:
    """Whether anything in a line can be hypothetical. This spares a search for each number."""
    has_sign = "?" in line or " che la " in line
    return has_sign or bool(_SUPPOSITION.search(line) or _CONDITIONAL.search(line))


def is_highlighted(raw: str, start: int, end: int) -> bool:
    """Whether `start:end` is in bold, in quotes or in a formula of its own."""
    before = raw[max(0, start - 4) : start].rstrip(" ")[-1:]
    after = raw[end : end + 5].lstrip(" ").removeprefix(".").lstrip(" ")[:1]
    return bool(_ENCLOSING.fullmatch(before + after))
