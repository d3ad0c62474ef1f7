export function median(numbers) {
  const sorted = numbers.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** Formats a number to three significant digits. */
export const figure = (number) => number.toLocaleString("en", { maximumSignificantDigits: 3 });

export function printTable(rows) {
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => String(row[column]).length)) + 3);
  console.log();
  for (const row of rows)
    console.log(
      row
        .map((cell, column) => String(cell).padEnd(widths[column]))
        .join("")
        .trimEnd(),
    );
}

/** Prints a table of targets. Each is a title, a figure, and `{ most }` or `{ least }`. */
export function printTargets(targets) {
  if (targets.length === 0) return;
  printTable(
    targets.map(([title, figure, { most, least }]) => [
      title,
      figure.toFixed(2),
      `target: ${most ? `at most ${most}` : `at least ${least.toFixed(2)}`}`,
      (most ? figure <= most : figure >= least) ? "met" : "MISSED",
    ]),
  );
}
