"""Draws docs/performance.svg from the table of models in docs/performance.md."""

import re

from benchmarks.cases import ROOT

PAGE, CHART = ROOT / "docs" / "performance.md", ROOT / "docs" / "performance.svg"
ROW = re.compile(r"^\| (\w+) \|.*\| \*\*([\d.]+)x\*\*.*\| \*\*([\d.]+)x\*\*.*\|$", re.MULTILINE)
COLOURS = {"1 thread": "#1f5fa8", "2 threads": "#e08a1e"}
WIDTH, LEFT, TOP, BAR, PITCH = 720, 170, 56, 10, 28


def draw(page: str) -> str:
    models = page.partition("### Method")[0]
    rows = [(name, float(one), float(two)) for name, one, two in ROW.findall(models)]
    scale, bottom = (WIDTH - LEFT - 50) / max(max(ratios) for _, *ratios in rows), TOP + PITCH * len(rows)
    title = "Kernlet's speed over the fastest of OpenVINO, ONNX Runtime and LiteRT"
    parts = [f'<rect width="{WIDTH}" height="{bottom + 24}" fill="white"/>', text(12, 20, title, 15)]
    for place, (name, colour) in enumerate(COLOURS.items()):
        parts += bar(LEFT + 100 * place, 32, BAR, colour), text(LEFT + 100 * place + 16, 41, name)
    for line, (name, *ratios) in enumerate(rows):
        parts.append(text(LEFT - 8, TOP + PITCH * line + 15, name, anchor="end"))
        for place, (ratio, colour) in enumerate(zip(ratios, COLOURS.values(), strict=True)):
            top = TOP + PITCH * line + (BAR + 1) * place
            parts.append(bar(LEFT, top, ratio * scale, colour))
            parts.append(text(LEFT + max(ratio, 1) * scale + 5, top + 9, f"{ratio:.2f}x", 10))
    parts.append(f'<path d="M{LEFT + scale:.0f} {TOP - 4}V{bottom}" stroke="black"/>')
    parts.append(text(LEFT + scale, bottom + 14, "as fast as the peer", anchor="middle"))
    frame = f'width="{WIDTH}" height="{bottom + 24}" font-family="sans-serif"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])


def bar(left: float, top: float, length: float, colour: str) -> str:
    return f'<rect x="{left}" y="{top}" width="{length:.0f}" height="{BAR}" fill="{colour}"/>'


def text(x: float, y: float, words: str, size: int = 12, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y}" font-size="{size}" text-anchor="{anchor}">{words}</text>'


if __name__ == "__main__":
    CHART.write_text(draw(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
