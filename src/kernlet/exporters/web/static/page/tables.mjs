// Pasted numbers, as `kernlet run` reads a .csv or a .json file of the same text. That command has options for
// what is in doubt, and takes titles, units and comments too. Here all of those are errors.

const SEPARATORS = ["\t", ";", "|", ","]; // where two split the text equally well, the first wins
const JUDGED_ROWS = 100,
  FEWEST_ROWS = 3;
const GROUPING = "'\u2019\u00a0\u202f\u2009";
const [WITH_POINT, WITH_COMMA] = [numberPattern(".", ","), numberPattern(",", ".")];
const SPELT = { true: 1, false: 0, nan: NaN, inf: Infinity, infinity: Infinity };
const NAME = /^(?!(n[./]?a\.?|null|none|missing|unknown|.*\s[+-]?\d+[.,]\d+)$)(\p{L}|_|\d+(st|nd|rd|th))/iu;
const SAVED_INDEX = /^(Unnamed: 0(\.\d+|_level_\d+)?|\.\.\.1|__index_level_\d+__|rownames)$/;
const INDEX_NAME = /^(|unnamed:\d+|index|idx|id|level0|row(id|no|num|number)?|(s|sl|sr)?no|nr|n°|№)$/;
const YEAR = /^(18\d\d|(19|20)\d\d((0[1-9]|1[0-2])([0-3]\d)?)?|2100)$/; // perhaps with a month and a day
const WHOLE = /^[+-]?\d+$/;
const AS_JSON = "If it is data, paste the rows as JSON: [[1, 2], [3, 4]].";

function numberPattern(decimal, thousands) {
  const whole = `\\d+|[1-9]\\d{0,2}([${thousands}${GROUPING}]\\d{3})+`;
  const digits = `((${whole})([${decimal}]\\d*)?|[${decimal}]\\d+)(e[+-]?\\d+)?`;
  return new RegExp(`^([+-]?(${digits}|inf|infinity|nan)|true|false)$`, "i");
}

const isNumber = (cell) => WITH_POINT.test(cell) || WITH_COMMA.test(cell);
const folded = (name) => name.toLowerCase().replace(/[\s_.#-]/g, "");
const product = (extents) => extents.reduce((size, extent) => size * extent, 1);
const countsFrom = (start, cells) => cells.every((cell, index) => cell === String(start + index));
const fitsPattern = (shape, pattern) =>
  shape.length === pattern.length && shape.every((extent, axis) => (pattern[axis] ?? extent) === extent);

/** A { data, shape } for each input. That of a table has the `lines` of its samples too. */
export function readPasted(texts, specs) {
  const inputs = texts.map((text, index) => {
    try {
      if (!text.trim()) throw new Error("Paste some numbers first.");
      return /^\s*[[{]/.test(text) ? readJson(text, specs[index]) : readTable(text, specs[index], specs);
    } catch (cause) {
      throw specs.length > 1 ? new Error(`${specs[index].name}: ${cause.message}`, { cause }) : cause;
    }
  });
  if (new Set(inputs.flatMap(({ gaps }) => (gaps ? String(gaps) : []))).size > 1) {
    throw new Error(
      "One input has empty rows that another has not, so the later rows may not belong together. Remove them.",
    );
  }
  return inputs;
}

function readJson(text, spec) {
  let data;
  try {
    data = [JSON.parse(text)];
  } catch (cause) {
    throw new Error(`This is not valid JSON: ${cause.message}. Or paste rows of numbers without brackets.`, { cause });
  }
  const own = [];
  for (; data.some(Array.isArray); data = data.flat()) {
    if (data.some((list) => !Array.isArray(list) || list.length !== data[0].length)) {
      throw new Error("The lists have different lengths.");
    }
    own.push(data[0].length);
  }
  if (!data.length || !data.every((item) => Number.isFinite(item) || typeof item === "boolean")) {
    throw new Error("JSON must be nested lists of numbers.");
  }
  const shapes = [own, [1, ...own], ...(own.length < 2 ? [[data.length, 1]] : [])];
  return { data, shape: shapes.find((shape) => fitsPattern(shape, spec.shape)) ?? own };
}

function readTable(text, spec, specs) {
  const lines = text.replace(/^\ufeff/, "").split(/\r*\n|\r/);
  const separator = separatorOf(lines);
  const all = lines.map((line, index) => ({ line: index + 1, cells: cellsOf(line, separator) }));
  const body = all.filter(({ cells }) => cells.some(Boolean));
  if (!body.length) throw new Error("Paste some numbers first.");
  const remark = body.find(({ cells }) => /^(#( |$)|sep=|```)/.test(cells[0]));
  if (remark) throw new Error(`Line ${remark.line} looks like a comment. Remove it.`);
  const unpaired = body.find(({ cells }) => cells.some((cell) => cell.startsWith('"')));
  if (unpaired) throw new Error(`Line ${unpaired.line} has quotes that do not pair up.`);
  const width = body.reduce((most, { cells }) => Math.max(most, cells.findLastIndex(Boolean) + 1), 0);
  const top = body[0].line,
    names = startsWithNames(body) ? body.shift().cells : null;
  for (const { line, cells } of body) {
    if (cells.length !== body[0].cells.length) {
      throw new Error(`Line ${line} has ${cells.length} cells, and line ${body[0].line} has ${body[0].cells.length}.`);
    }
  }
  if (names && (names.length !== body[0].cells.length || names.slice(1, width).includes("") || !names[width - 1])) {
    throw new Error(`Line ${top} does not have one name for each column. Complete it, or remove it.`);
  }

  const columns = ownColumn(names, spec, specs) ?? features(names, body, width, spec);
  const data = numbersIn(body, columns, separator);
  const shape = shapeOf(body.length, columns.length, spec);
  if (!shape) {
    throw new Error(
      `There are ${body.length} rows of ${columns.length} numbers, but the input has shape ` +
        `[${spec.shape.map((extent) => extent ?? "any").join(", ")}]. Put one sample in each row, and no other columns.`,
    );
  }
  if (
    !names &&
    shapeOf(body.length - 1, width, spec) &&
    looksLikeNames(body.map(({ cells }) => cells.slice(0, width)))
  ) {
    throw new Error(`Line ${top} may be the names of columns. If so, remove it. ${AS_JSON}`);
  }

  // A row of empty cells holds a sample's place. A blank line does so only in a single column.
  const gaps = [];
  let samples = 0;
  const start = names ? top : lines.findIndex((line) => line.trim() || line.includes("\t"));
  for (const { cells } of all.slice(start, body.at(-1).line)) {
    if (cells.some(Boolean)) samples++;
    else if (cells.length > 1 || width === 1) gaps.push(samples);
  }
  return { data, shape, gaps, lines: body.slice(0, shape[0] === body.length ? undefined : 1).map(({ line }) => line) };
}

// Cells

function separatorOf(lines) {
  const judged = lines.filter((line) => line.trim()).slice(0, JUDGED_ROWS);
  const numbersBy = (separator) => {
    const rows = judged.map((line) => cellsOf(line, separator));
    const count = (some) => some.flat().filter(isNumber).length;
    return { separator, count: count(rows), inSplitRows: count(rows.filter((cells) => cells.length > 1)) };
  };
  const [best] = SEPARATORS.map(numbersBy).sort((a, b) => b.count - a.count || b.inSplitRows - a.inSplitRows);
  return best.inSplitRows * 2 <= best.count && best.count < numbersBy(" ").count ? " " : best.separator;
}

/** A cell whose quotes do not pair up keeps them. */
function cellsOf(line, separator) {
  const cell = new RegExp(` *(?:"((?:[^"]|"")*)"|([^${separator}]*))([${separator}]|$)`, "gy");
  const cells = [];
  for (const [, quoted, plain, end] of (separator === " " ? line.trim() : line).matchAll(cell)) {
    cells.push((quoted ?? plain).trim().replaceAll("\u2212", "-"));
    if (!end) break;
  }
  return cells;
}

function numbersIn(body, columns, separator) {
  const cells = body.flatMap((row) => row.cells);
  const point = cells.find((cell) => WITH_POINT.test(cell) && !WITH_COMMA.test(cell));
  const comma = cells.find((cell) => WITH_COMMA.test(cell) && !WITH_POINT.test(cell));
  if (point && comma) throw new Error(`"${comma}" has a decimal comma, and "${point}" a point. Write them alike.`);
  // Semicolons come from the countries that write a thousand as 1.000.
  const doubtful = separator === ";" ? /[,.]/ : /,/,
    thousands = new RegExp(`[${comma ? "." : ","}${GROUPING}]`, "g");
  return body.flatMap(({ line, cells }) =>
    columns.map((column) => {
      const cell = cells[column],
        refusal = (text) => new Error(`Line ${line}, column ${column + 1}: ${text}`);
      if (!cell) throw refusal("a number is missing. Fill it in, or remove its row.");
      if (!isNumber(cell)) throw refusal(`"${cell.slice(0, 40)}" is not a number.`);
      if (!point && !comma && doubtful.test(cell)) {
        throw refusal(`the mark in "${cell}" may mark decimals or thousands. Write 1234.5, with commas between cells.`);
      }
      const spelt = SPELT[cell.toLowerCase().replace(/^[+-]/, "")];
      if (spelt !== undefined) return cell[0] === "-" ? -spelt : spelt;
      const value = Number(cell.replace(thousands, "").replace(",", "."));
      if (!Number.isFinite(value)) throw refusal(`${cell.slice(0, 40)} is too large.`);
      return value;
    }),
  );
}

// Names

/** Words, or the `,0,1,2` that pandas writes above an index and columns that have none. */
function startsWithNames([{ cells }, ...rest]) {
  if (!rest.length) return false;
  if (!cells[0] && countsFrom(0, cells.slice(1))) return rest.every((row) => row.cells[0]);
  return !cells.some(isNumber) && cells.slice(SAVED_INDEX.test(cells[0]) ? 1 : 0).some((cell) => NAME.test(cell));
}

/** People name columns by years or wavelengths too. */
function looksLikeNames(rows) {
  const [first, ...rest] = rows.slice(0, JUDGED_ROWS + 1),
    below = rest.flat();
  const mostly = (pattern) => 2 * below.filter((cell) => pattern.test(cell)).length > below.length;
  const areYears = first.every((cell) => YEAR.test(cell)) && new Set(first).size === first.length;
  if (countsFrom(0, first) || (areYears && !mostly(YEAR))) return true;
  const areWhole = first.length > 1 && new Set(first).size === first.length && first.every((cell) => WHOLE.test(cell));
  if (!isInOrder(first)) return areWhole && rest.length >= FEWEST_ROWS && below.every((cell) => /[.,]/.test(cell));
  if (first.length >= (countsFrom(1, first) ? 5 : 8) && !rest.some(isInOrder)) return true;
  return areWhole && mostly(/[.,]/);
}

function isInOrder(cells) {
  const values = cells.map((cell) => Number(cell.replace(",", ".").replace(/inf(inity)?/i, "Infinity")));
  return [1, -1].some((sign) => values.slice(1).every((value, index) => sign * value > sign * values[index]));
}

// Columns

/** An input with one number for each sample takes the column of its name. */
function ownColumn(names, spec, specs) {
  const named = ({ name, shape }) =>
    names && shape.length && product(shape.slice(1)) === 1
      ? [...names.keys()].filter((at) => folded(names[at]) === folded(name))
      : [];
  const own = named(spec),
    other = product(spec.shape.slice(1)) === 1 && specs.find((other) => named(other).length);
  if (own.length > 1) throw new Error(`Two columns are named ${spec.name}. Remove one.`);
  if (!own.length && other) throw new Error(`The column is named for the input ${other.name}. Paste it there.`);
  return own.length ? own : null;
}

/** All but the row index. */
function features(names, body, width, spec) {
  const all = Array.from({ length: width }, (_, column) => column);
  const columns = all.filter((column) => !names || (names[column] && !SAVED_INDEX.test(names[column])));
  if (!columns.length) throw new Error("There is no column other than the row index.");
  if (columns.length === 1) return columns;
  const counts = (column, starts) =>
    starts.some((start) =>
      countsFrom(
        start,
        body.map(({ cells }) => cells[column]),
      ),
    );
  const standsOut = !names && body.length >= 5 && !counts(columns[1], [0, 1, 2]); // in sliding windows, all count
  const isCounter =
    body.length >= 3 && counts(columns[0], [0, 1]) && (standsOut || shapeOf(body.length, columns.length - 1, spec));
  if (isCounter || (names && INDEX_NAME.test(folded(names[columns[0]])))) {
    throw new Error(
      `Column ${columns[0] + 1} looks like a row index, which is not a feature. If so, remove it. ${AS_JSON}`,
    );
  }
  return columns;
}

/** The likeliest way in which rows and columns stand for the input. Whether it takes so many is for the model to say. */
function shapeOf(rows, columns, { shape }) {
  const sample = shape.slice(1),
    size = rows * columns;
  const shapes = [
    ...[
      [rows, columns],
      [1, rows, columns],
      [1, rows, columns, 1],
      [rows, columns, 1],
    ],
    ...(product(sample) === columns ? [[rows, ...sample]] : []),
    ...(rows === 1 || columns === 1 ? [[1, size], [size]] : []),
    ...(size === 1 ? [[]] : []),
  ];
  const patterns = [...(shape[0] === 1 ? [] : [shape]), [null, ...sample]];
  return rows ? patterns.flatMap((pattern) => shapes.filter((found) => fitsPattern(found, pattern)))[0] : undefined;
}
