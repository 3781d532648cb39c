"""The loader's exports and their declared types, as lines for a pin.

They are read from the text, so that the pin needs no Node. test_api.py holds the pin to the running loader.
"""

import re

from kernlet.exporters.web.static_files import static_files

NESTED = r"\([^()]*\)|\{[^{}]*\}|<[^<>]*>"


def lines():
    yield from (f"kernlet.mjs {line}" for line in _loader(_source("kernlet.mjs")))
    yield from (f"kernlet.d.mts {line}" for line in _declarations(_source("kernlet.d.mts")))


def _source(name):
    return re.sub(r"/\*\*.*?\*/", "", static_files()[name].decode(), flags=re.DOTALL)


def _loader(source):
    for export in re.findall(r"^export (.*)", source, re.MULTILINE):
        if function := re.match(r"(?:async )?function (\w+)\(\{ (.*) \} = \{\}\)", export):
            options = [option.partition(" = ") for option in _split(function[2], ",")]
            keywords = [f"{name}={default or None!r}" for name, _, default in options]
            yield f"{function[1]}(*, {', '.join(keywords)})"
        elif export.startswith("{"):
            yield from (
                re.search(rf"class {name} extends \w+", source)[0] for name in re.findall(r"\w+", export)
            )
        else:
            yield export.partition(" {")[0]


def _declarations(source):
    interface = None
    for line in filter(None, (line.strip().removeprefix("export ") for line in source.splitlines())):
        if opening := re.fullmatch(r"interface (\w+) \{", line):
            interface, required = opening[1], []
        elif line == "}":
            if interface.endswith("Options"):  # the program writes these, so a new one must be optional
                yield f"{interface} requires {', '.join(required) or 'nothing'}"
            interface = None
        elif line.startswith("class "):
            yield line.removesuffix(" {}")
        elif alias := re.fullmatch(r"(type \w+) = (.*);", line):
            yield from _union(alias[1], alias[2])
        elif function := re.fullmatch(r"(?:function )?(\w+)\((.*)\): (.*);", line):
            name = f"{interface}.{function[1]}" if interface else function[1]
            yield from _function(name, function[2], function[3])
        elif field := re.fullmatch(r"(?:readonly )?(\w+\??): (.*);", line):
            required += [] if field[1].endswith("?") else [field[1]]
            yield from _union(f"{interface}.{field[1]}", field[2])
        else:
            raise ValueError(f"{__name__} cannot read this declaration: {line}")


def _function(name, parameters, result):
    pairs = [parameter.split(": ", 1) for parameter in _split(parameters, ",")]
    positional = [parameter.replace("?", "=undefined") for parameter, _ in pairs]
    yield f"{name}({', '.join([*positional, '/'] if pairs else [])})"
    yield f"{name} gives {result}"
    for place, (_, kind) in enumerate(pairs, 1):
        yield from _union(f"{name} argument {place}", kind)


def _union(name, kind):
    """A line for each alternative, so that a further one counts as an addition."""
    return [f"{name} may be {alternative}" for alternative in _split(kind, "|")]


def _split(text, separator):
    """At the separators that are outside all brackets."""
    outline = text.replace("=>", "__")
    while re.search(NESTED, outline):
        outline = re.sub(NESTED, lambda match: "_" * len(match[0]), outline)
    return [text[slice(*part.span())].strip() for part in re.finditer(f"[^{separator}]+", outline)]
