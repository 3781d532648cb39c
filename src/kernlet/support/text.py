"""Text from users and model files, made safe to print."""


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot drive the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def is_url(source: object) -> bool:
    return isinstance(source, str) and source.lower().startswith(("http://", "https://"))
