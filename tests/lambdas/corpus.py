"""Functions in the syntax that Python 2.7 and 3.14 share, unless a first version is given.

Each source defines `f`, or is the body of `lambda x:`.
"""

ARGUMENT = [3, 1, 4, 1, 5]

# Of ARGUMENT. Each Python records what it gets, too.
PLAIN = {
    "arithmetic": "(x[0] + 2, x[0] - 7, x[2] * 1.5, -x[0] // 2, -x[0] % 2, x[0] ** 3, +x[1], 2 ** -x[1])",
    "division": "(x[4] / 2, x[4] / 2.0, -x[4] / 2)",
    "bits": "(x[0] << 2, x[4] >> 1, x[0] & 6, x[0] | 8, x[0] ^ 1, ~x[0], x[0] + 2 ** 70, x[0] - 2 ** 40)",
    "comparisons": "(x[0] < 3, x[0] <= 3, x[0] == 3, x[0] != 3, x[0] > 3, x[0] >= 3, 1 < x[0] < 4, not x)",
    "membership": "(4 in x, 9 not in x, x[0] in (1, 2), x is None, x is not None, x[0] in {'a': 1}, True)",
    "slices": "(x[1:], x[:2], x[1:3], x[:], x[::-2], x[-1], x[slice(1, None, 2)], x[x[1]:x[2]])",
    "choice": "x[0] if x[1] > 2 else x[2]",
    "choices": "[x[0] if len(x) > 2 else x[1], x[1] and x[2], x[1] or x[2], 0 if x[0] and not x[1] else 7]",
    "comprehension": "[a * b for a in x if a > 1 for b in range(2)]",
    "nested_comprehension": "[[a + b + len(x) for a in range(b)] for b in x]",
    "captured_item": "[g() for g in [(lambda: a) for a in x]]",
    "dict_comprehension": "{a: a * a for a in x}[4]",
    "generators": "(sum(a * a for a in x), tuple(a for a in x if a > 1))",
    "any_and_all": "(any(a > 4 for a in x), all(a > 1 for a in x))",
    "dicts": "({'a': x[0], 'b': 2}['a'], {x[0]: 1, x[1]: 2}.get(1))",
    "dict_methods": "(dict(a=1).get('b', 7), sorted({2: 1}.items()))",
    "builtins": "(min(x), max(2, x[0]), abs(-x[0]), int(2.7), float(x[0]), bool(x))",
    "operators_by_name": "(divmod(x[4], 2), pow(x[0], 2))",
    "iterators": "(list(zip(x, x[1:])), list(enumerate(x, 1)), list(reversed(x)), list(map(float, x)))",
    "rounding": "(round(x[4] * 0.5), round(-x[0] * 0.5), round(x[0] * 0.4))",
    "kinds": "(isinstance(x, list), isinstance(x[0], (float, tuple)), sorted(x, reverse=True), x.index(4))",
    "text": "('a_%d_%s' % (x[0], 'b'), '{}-{}'.format(x[1], 'c'), '+'.join(['a', str(x[2])]), 'Ab'.lower())",
    "repetition": "([0] * x[0] + x, 2 * (1, x[0]), [1, 2, 3, 4])",
    "keywords": "(lambda a, b=2, c=3: a * 100 + b * 10 + c)(x[0], c=x[2])",
    "spread": "(lambda *a, **k: (a, k['p'], k['q']))(1, p=2, *x, **{'q': 3})",
    "spread_alone": "max(*x)",
    "defaults": "def f(x, a=2, b=0.5):\n    return x[0] * a + b",
    "closure": "def make(a, b):\n    return lambda x: x[0] * a - b\nf = make(3, 0.25)",
    "unpacking": """
def f(x):
    a, b, c, d, e = x
    a, b = b, a
    a, b, c = c, a, b
    (d, e), a = (e, a), d
    return a, b, c, d, e
""",
    "loops": """
def f(x):
    "A docstring, with a / in it."
    total = 0
    for a in x:
        if a == 1:
            continue
        for b in range(10):
            if b > a:
                break
            total += b
        else:
            total = -1
        while True:
            total *= 2
            if total > 50:
                break
    n = 0
    while n < 3:
        n += 1
    return total, n
""",
    "early_return": """
def f(x):
    for a in x:
        for b in x:
            if a + b == 9:
                return a, b
    return None
""",
    "branches": """
def f(x, mode=None):
    assert len(x) == 5, "five"
    if mode is not None:
        raise ValueError("no mode")
    if x[0] == 1:
        y = 1
    elif x[0] == 3 or x[1] == 3:
        y = 2
    else:
        y = 3
    if mode is None:
        y += 10
    return y
""",
    "mutation": """
def f(x):
    a = list(x)
    b = a
    a += [9]
    a[0] = 7
    a[1] += 5
    a.append(a.pop(2))
    a.insert(0, -1)
    a.extend((8, 8))
    a.reverse()
    del a
    return b
""",
    "inner_functions": """
def f(x):
    scale = 2
    def g(a, shift=1):
        return a * scale + shift + x[0]
    def factorial(n):
        return n * factorial(n - 1) if n else 1
    def count(n):
        for a in range(n):
            yield a
    scale = 3
    return g(1), g(1, 5), factorial(5), list(count(3))
""",
    "imports": """
def f(x):
    import math
    from math import sqrt, pi
    return math.pow(x[0], 2), sqrt(x[2]), pi
""",
    "long_jump": "def f(x):\n    y = 0\n    for a in x:\n" + "        y = y + a - 1\n" * 40 + "    return y",
    "stars": ("3.5", "def f(x):\n    a, *b, c = x\n    return [*b, a, *b], (c, *b), {**{1: 2}, 3: a}[3]"),
    "keyword_only": (
        "3.6",
        "def f(x):\n    def g(a: int, *, b=2): return a - b\n    return g(1), g(1, b=x[0])",
    ),
    "f_string": ("3.6", "f'{x[0]}_{x[1]!r}'"),
    "walrus": ("3.8", "[y := x[0] + 1, y * y]"),
}

# Of an array of shape (batch, 4, 6). NumPy gives them the same meaning.
ON_TENSORS = {
    "scale": "x / 127.5 - 1.",
    "index": "x[:, -1:0:-2, None, 1:]",
    "ellipsis": "-x[..., ::2] * x[..., 1::2] ** 2 + abs(x[..., :3])",
    "by_shape": "x[:, :x.shape[1] // 2] if len(x.shape) > 2 else x",
    "total": "sum(x[:, a] * (a + 1) for a in range(x.shape[1]))",
    "times_47": "x * 47",
    "times_92": "x * 92",
    "seventeen_hundredths": "x * 0.17",
    "pair": "def f(x):\n    a, b = [x[:, a] for a in (0, 1)]\n    return a - b",
    "batch_or_none": "x[:None if x.shape[0] is None else x.shape[0]]",
}

# With what the error must say.
REFUSED = {
    "global": ("x - MEAN", "global MEAN"),
    "open": ("open('model.txt')", "global open"),
    "getattr": ("getattr(x, 'node')", "global getattr"),
    "dunder_import": ("__import__('os')", "global __import__"),
    "import": ("def f(x):\n    import os\n    return os.getcwd()", "imports os"),
    "member": ("tf.io.read_file(x)", "tensorflow.io"),
    "member_in_a_branch": (
        "def f(x):\n    import numpy as n\n    return x if x.ndim else n.load(x)",
        "numpy.load",
    ),
    "attribute": ("x.__class__", "__class__"),
    "attribute_of_a_function": ("(lambda: 0).__globals__", "__globals__"),
    "format_field": ("'{0.node}'.format(x)", "formats text"),
    "try": (
        "def f(x):\n    try:\n        return x[0]\n    except ValueError:\n        return x",
        "instruction",
    ),
    "raise": ("def f(x):\n    raise ValueError('not this')", "raises ValueError: not this"),
    "by_value": ("x if x[0, 0, 0] > 0 else -x", "depends on"),
    "by_batch": ("x * len([a for a in x.shape if a is not None])", "batch size is None"),
    "by_batch_in_a_shape": ("-x if None in x.shape else x", "batch size is None"),
    "by_batch_as_a_type": ("x if isinstance(x.shape[0], int) else -x", "batch size is None"),
    "number": ("len(x.shape)", "type int"),
    "endless": ("def f(x):\n    while True:\n        pass", "steps"),
    "recursive": ("def f(x):\n    g = lambda: g()\n    return g()", "calls inside each other"),
    "power": ("x.ndim ** 10 ** 9", "bits"),
    "squares": ("def f(x):\n    a = x.shape[0] + 1\n    while True:\n        a = a * a", "bits"),
    "long_list": ("[x] * 10 ** 9", "steps"),
    "long_range": ("list(range(10 ** 9))", "steps"),
    "wide_field": ("'%999999999d' % x.ndim", "formats text"),
    "doubling": (
        "def f(x):\n    a = 1\n    for _ in range(30):\n        a = a, a\n    return a == a",
        "steps",
    ),
    "cycle": ("def f(x):\n    a = []\n    a.append(a)\n    return a", "deep"),
    "chained_iterators": (
        "def f(x):\n    a = [1]\n    for _ in range(999):\n        a = (b for b in a)\n    return list(a)",
        "calls inside each other",
    ),
    "many_operations": ("def f(x):\n    while True:\n        x = x.shape and -x", "steps|operations"),
}


def source_of(text):
    return text if "def " in text else f"f = lambda x: {text}"


def sources(version):
    """Those that this Python can compile, by name."""
    texts = PLAIN | ON_TENSORS | {name: text for name, (text, _) in REFUSED.items()}
    dated = {name: text if isinstance(text, tuple) else ("2.7", text) for name, text in texts.items()}
    return {
        name: source_of(text) for name, (first, text) in dated.items() if _parts(first) <= _parts(version)
    }


def _parts(version):
    return tuple(map(int, version.split(".")))
