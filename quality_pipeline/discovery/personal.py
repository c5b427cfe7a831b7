"""Which columns probably hold personal data, by their names and their values. In doubt, one does."""

from __future__ import annotations

import re
from collections.abc import Sequence

from quality_pipeline.contracts.types import BOOLEAN, INTEGER, STRING
from quality_pipeline.discovery.names import words
from quality_pipeline.discovery.values import Values
from quality_pipeline.names import folded

_PEOPLE = (
    "customer|client|user|employee|staff|person|people|member|patient|student|contact|owner|passenger|guest|"
    "applicant|recipient|sender|holder|buyer|subscriber|driver|manager|kunde"
)
_NAMES = re.compile(
    rf"""\b(
    (e\ ?)?mail(\ ?address)?|(tele|cell|mobile|home|work)?phone(number)?|tele?fo+n\w*|tel|fax
    |(mobile?|mob|cell|cellular|tel|phone|contact)\ ?(no|nr|num|number|nummer)|mobile?|mobiel|cell$
    |gsm|msisdn|handy|whatsapp
    |(card|account|policy)\ ?(holder|owner)\w*|name\ on\ (card|account)|(cc|card|bill(ing)?|ship(ping)?)\ (to\ )?name
    |(house|building)\ ?(no|number)|hausnummer|anschrift|payee|beneficiary
    |(first|last|middle|given|family|full|maiden|nick|user|sur|fore|f|l)\ ?name|(vor|nach)name|({_PEOPLE})\ ?name|login
    |addr|\w*address(line)?|\w*adres(se)?|street(name)?|\w*strasse|ip|birth\ ?(date|day)|birth$|dob|geburts(datum|tag)
    |ssn|social\ security|passport|national\ ?id\w*|tax\ (id|number)|bsn|licen[cs]e\ (no|number|plate)
    |iban|credit\ ?card|(card|account)\ ?(no|number)|cvv|salary|diagnosis|religion|ethnicity
    |passw(or)?d|pwd|secret|token|api\ key)\b""",
    re.VERBOSE,
)
# These are personal in a table of people only.
_OF_PEOPLE = re.compile(rf"^(name|{_PEOPLE})$|\b(zip(code)?|post(al)?\ ?code|plz|lat|latitude|lon|lng|longitude)\b")
_EMAIL = r"(?s).*[\w.+-]@[\pL\d-]+(\.[\pL\d-]+)*\.\pL{2,}.*"
_STREETS = (
    "street|st|avenue|ave|road|rd|boulevard|blvd|lane|ln|drive|dr|way|court|ct|place|pl|square|terrace|close|crescent|"
    "highway|hwy|parkway|pkwy|circle|trail"
)
_SHAPES = (
    r"[A-Z]{2}\d\d( ?[A-Z0-9]{4}){3,7}( ?[A-Z0-9]{1,3})?",  # IBAN
    r"\d{3}-\d\d-\d{4}",  # US social security number
    r"\+\d[\d ()./-]{8,20}|(1[ .-])?(\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}",  # telephone
    r"[3-6]\d{3}([ -]?\d{4}){3}|3[47]\d\d[ -]?\d{6}[ -]?\d{5}",  # payment card
    r"((25[0-5]|2[0-4]\d|1?\d?\d)\.){3}(25[0-5]|2[0-4]\d|1?\d?\d)",  # IPv4
    r"\(?0[1-9]\d{0,3}\)?[ /-]\d([ -]?\d){6,7}|0[1-9]([ .]\d\d){4}|0[1-9]\d{3} \d{3} ?\d{3}",  # national telephone
    r"0[4-7]\d{8,9}|01[5-7]\d{8,9}",  # mobile, with no spaces
    rf"(?i:(.*, )?\d{{1,6}}[a-z]?,? (\S+ ){{1,4}}({_STREETS})\b.*|\d{{1,4}},? (rue|avenue|via|calle) .*)",  # street
    r"(?i:[\pL .-]*(stra(ss|ß)e|str\.|straat|weg|laan|gracht|gasse|platz|allee|gatan|vej) \d{1,4}\b.*)",
)


def personal_columns(table: str, columns: Sequence[Values]) -> set[str]:
    names = {values.name: " ".join(words(values.name)) for values in columns if values.type != BOOLEAN}
    # An address's id, or a count of emails, gives nothing away.
    plain = {name for name, text in names.items() if re.search(r"(?<!tax)(?<!national) (id|count|type)$", text)}
    found = {name for name, text in names.items() if name not in plain and _NAMES.search(text)}
    found |= {values.name for values in columns if _holds_personal(values)}
    if found or re.search(_PEOPLE, folded(table)) or {"age", "sex", "gender"} & set(names.values()):
        found |= {name for name, text in names.items() if _OF_PEOPLE.search(text)}
    return found


def _holds_personal(values: Values) -> bool:
    """One address in a column of remarks is enough. The other shapes also occur by chance, so most must have one."""
    if values.type not in (STRING, INTEGER):
        return False
    if values.type == INTEGER:
        cards = [text for text, _ in values.most_common if re.fullmatch(_SHAPES[3], text)]
        return len(cards) > len(values.most_common) / 2
    total, emails, shaped = values.matching("(?s).*", _EMAIL, "|".join(_SHAPES))
    return emails > 0 or shaped > total / 2
